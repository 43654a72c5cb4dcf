"""What every answer says about the samples that it counted and those that it left out."""

from typing import NamedTuple


class LeftOut(NamedTuple):
    """How many samples might belong in an answer, but have no date that places them."""

    undated: int = 0
    vague: int = 0  # such as one dated only to a year, in an answer by month


def selection_notes(version: int, counted: int, left_out: LeftOut, assumed_read: int = 0) -> list[str]:
    causes = []
    if left_out.undated:
        causes.append(f"{left_out.undated:,} undated")
    if left_out.vague:
        causes.append(f"{left_out.vague:,} not dated precisely enough")
    why = f" ({', '.join(causes)})" if causes else ""
    notes = [f"Version {version}: {n_samples(counted)}; {sum(left_out):,} left out for their dates{why}."]
    if assumed_read:
        notes.append(f"Coverage is assumed for {n_samples(assumed_read)}, whose input did not say where it was unread.")
    return notes


def n_samples(count: int) -> str:
    return f"{count:,} sample{'' if count == 1 else 's'}"
