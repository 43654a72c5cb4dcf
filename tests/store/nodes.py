"""Looks at a local node from outside: as a second account, and at its files."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import psutil
import pyarrow

from tests.needs import missing, second_account

QUICK = "-XX:TieredStopAtLevel=1"
NOTHING = {"rows": [], "as a node": False, "files": []}


def ports_of(pid):
    return {tcp.laddr.port for tcp in psutil.Process(pid).net_connections() if tcp.status == psutil.CONN_LISTEN}


def seen_by_a_second_account(running, folder, query):
    (storage_port,) = ports_of(running.pid) - {running.port}  # and so no JMX
    # The tests' own Python may be in a private folder.
    python = shutil.which("python3", path="/usr/bin:/usr/local/bin") or missing("there is no system python3")
    words = [python, "-I", "-", running.host, running.port, storage_port, folder, query]
    script = Path(__file__).with_name("visitor.py").read_bytes()
    return json.loads(subprocess.check_output(list(map(str, words)), input=script, cwd="/", **second_account()))


def files_holding(folder, *texts):
    """Their paths within the folder. SSTables are decompressed first."""
    holding = []
    for path in filter(Path.is_file, folder.rglob("*")):
        try:
            content = _decompressed(path) if path.name.endswith("-Data.db") else path.read_bytes()
        except FileNotFoundError:  # compacted meanwhile, into a file that the listing may lack
            return files_holding(folder, *texts)
        if any(text.encode() in content for text in texts):
            holding.append(str(path.relative_to(folder)))
    return holding


def _decompressed(path):
    data, info = path.read_bytes(), path.with_name(path.name.replace("Data", "CompressionInfo")).read_bytes()
    start = b"\0\x0dLZ4Compressor\0\0\0\0"  # and no options
    assert info.startswith(start), path
    *_, count = struct.unpack_from(">iiqi", info, len(start))
    offsets = struct.unpack_from(f">{count}q", info, len(start) + 20)
    # A chunk is its plain size, an LZ4 block and a checksum.
    chunks = (data[first : last - 4] for first, last in zip(offsets, [*offsets[1:], len(data)], strict=False))
    return b"".join(
        pyarrow.decompress(chunk[4:], int.from_bytes(chunk[:4], "little"), "lz4_raw", asbytes=True) for chunk in chunks
    )
