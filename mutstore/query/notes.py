"""JOINED."""


def selection_notes(version: int, counted: int, undated: int, vague: int, assumed_read: int = 0) -> list[str]:
    """What every answer says about its samples."""
    causes = [f"{undated:,} undated"] * bool(undated) + [f"{vague:,} not dated precisely enough"] * bool(vague)
    why = f" ({', '.join(causes)})" if causes else ""
    notes = [f"Version {version}: {n_samples(counted)}; {undated + vague:,} left out for their dates{why}."]
    if assumed_read:
        notes.append(f"Coverage is assumed for {n_samples(assumed_read)}, whose input did not say where it was unread.")
    return notes


def n_samples(count: int) -> str:
    return f"{count:,} sample{'' if count == 1 else 's'}"
