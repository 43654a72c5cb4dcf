"""Turns a pipe into bcftools steps, whose arguments are built afresh, and finds what it needs of a file."""

from collections.abc import Sequence

from mutstore.subset.bcftools import Step, command
from mutstore.subset.pipe.parsing import Pipe, Segment
from mutstore.subset.pipe.regions import Contigs, listed
from mutstore.subset.plan import Region

_SPELLED_HERE = ("regions", "regions-overlap", "targets", "targets-overlap", "samples", "no-version", "with-header")


def view_steps(pipe: Pipe, contigs: Contigs, samples_file: str, label: str) -> list[Step]:
    """The input is a stream with no index, so -r becomes a -t with the overlap rule of -r."""
    steps = []
    for segment in pipe.segments:
        doing = f"in segment {segment.number} on {label}"
        arguments = [
            f"--{name}" if value is None else f"--{name}={value}"
            for name, value in segment.without(*_SPELLED_HERE).options
        ]
        if segment.has("samples"):
            arguments.append(f"--samples-file={samples_file}")
        if segment.has("regions") and segment.has("targets"):
            steps.append(command("view", [*_targets(segment, "regions", contigs), "-"], doing))
        if name := next((name for name in ("targets", "regions") if segment.has(name)), None):
            arguments += _targets(segment, name, contigs)
        steps.append(command("view", [*arguments, "-"], doing))
    return steps


def _targets(segment: Segment, name: str, contigs: Contigs) -> list[str]:
    overlap = segment.value(f"{name}-overlap") or ("1" if name == "regions" else "0")
    sign = "^" if name == "targets" and segment.value(name).startswith("^") else ""
    return [f"--targets={sign}{listed(contigs.regions(segment.regions(name)))}", f"--targets-overlap={overlap}"]


def overlapping(regions: Sequence[Region] | None, label: str) -> Step:
    """Keeps the records that overlap the regions, or all."""
    targets = [f"--targets={listed(regions)}", "--targets-overlap=1"] if regions else []
    return command("view", [*targets, "-"], f"on {label}")


def needed_regions(pipe: Pipe, contigs: Contigs, names: Sequence[str]) -> list[Region] | None:
    """Every record that passes these options overlaps one of the regions. None if it could be anywhere.

    Two lists are not intersected, since one long record can overlap both where they do not meet.
    """
    lists = [
        contigs.regions(segment.regions(name))
        for segment in pipe.segments
        for name in names
        if segment.has(name) and not (name == "targets" and segment.value(name).startswith("^"))
    ]
    if not lists:
        return None
    shared = set.intersection(*({region.contig for region in regions} for regions in lists))
    return min(([region for region in regions if region.contig in shared] for regions in lists), key=_length)


def _length(regions: list[Region]) -> int:
    return sum((1 << 40 if stop is None else stop) - start + 1 for _, start, stop in regions)
