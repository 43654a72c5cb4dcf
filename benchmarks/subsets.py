"""How fast a subset of a stored VCF is cut, beside bcftools on the local indexed file."""

import io
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import MUTSTORE, compare, run, simulated
from mutstore.files.download import fetch_vcf
from mutstore.files.vcf_index import VcfRegion, read_summaries, source_files
from mutstore.store.address import parse_address
from mutstore.store.connect import connect

_NAMES = ",".join(f"S{number:05}" for number in range(0, 1000, 10))


def subsets(data: Path, scratch: Path, rounds: int) -> None:
    """100 of 1,000 samples, in 1% and 20% of a simulated VCF, against bcftools view -s -r -Oz."""
    _race(data, scratch, rounds, str(scratch / "store.db"))


def subsets_on_cassandra(data: Path, scratch: Path, rounds: int) -> None:
    """The same, from a Cassandra node on this machine."""
    from mutstore.admin.node.local import LocalNode, free_port

    node = LocalNode(scratch / "node")
    try:
        _race(data, scratch, rounds, f"cassandra://127.0.0.1:{node.start(free_port()).port}/subsets")
    finally:
        node.stop()


def _race(data: Path, scratch: Path, rounds: int, store: str) -> None:
    vcf = Path(f"{simulated(data, 'cohort', 'make_vcf.py')}.vcf.gz")
    ours = [MUTSTORE, "--store", store]
    run(*ours, "init")
    print(f"  upload of {vcf.stat().st_size / 1e6:.0f} MB: {run(*ours, 'files', 'upload', vcf)}")
    print(f"  bcftools index: {run('bcftools', 'index', '-o', scratch / 'index.csi', vcf)}")
    for share in (0.01, 0.2):
        region = _fetched(store, share)
        query = [*ours, "query", "vcf", "--samples", _NAMES, "-o", scratch / "a.vcf.gz", "--command"]
        peer = ["bcftools", "view", "-s", _NAMES, "-r", region, "-Oz", "-o", scratch / "b.vcf.gz", vcf]
        contenders = {
            "start-up (no record)": partial(run, *query, "view -r chr1:0-0"),
            "mutstore": partial(run, *query, f"view -r {region}"),
            "bcftools": partial(run, *peer),
        }
        with subprocess.Popen([*ours, "worker"], stderr=subprocess.DEVNULL) as worker:
            try:
                watched = {name: partial(each, beside=worker.pid) for name, each in contenders.items()}
                start, whole, bcftools = compare(rounds, watched | {"bcftools": contenders["bcftools"]}).values()
            finally:
                worker.terminate()
        if _records(scratch / "a.vcf.gz") != _records(scratch / "b.vcf.gz"):
            raise SystemExit("the records differ")
        times = whole.seconds / bcftools.seconds, (whole.seconds - start.seconds) / bcftools.seconds
        print("  {:.2f} times bcftools, or {:.2f} without start-up".format(*times))
    print(f"  start-up when it must start a worker too: {run(*query, 'view -r chr1:0-0').seconds:.2f} s")


def _fetched(address: str, share: float) -> str:
    """Prints how much of the file a region of this share needs, and returns the region."""
    with closing(connect(parse_address(address))) as store:
        (file,) = source_files(store)
        length = read_summaries(store, [file])[0].lengths["chr1"]
        start, stop = length // 2, length // 2 + int(length * share)
        read = fetch_vcf(store, file, [VcfRegion("chr1", start, stop)], io.BytesIO())
    chunks = sum(len(blob.chunks) for blob in file.blobs)
    print(f"  {share:.0%} of the region: {read} of {chunks} chunks ({read / chunks:.1%})")
    return f"chr1:{start}-{stop}"


def _records(path: Path) -> bytes:
    return subprocess.check_output(["bcftools", "view", "-H", path])
