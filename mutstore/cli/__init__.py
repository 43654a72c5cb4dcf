"""The command line. commands.py lists every command, and each is a thin call into mutstore/api/.

A command imports what it needs only when it runs, so that starting costs little.
"""

import atexit
import gc
import io
import os
import signal
import sys

from mutstore.engine.memory import memory_cap, reserve_no_spare_memory


def main() -> None:
    _use_utf8()
    gc.set_threshold(20_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # a last sweep of them all would only delay the end
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that nothing here uses
    if memory_cap():
        reserve_no_spare_memory()
    try:
        from mutstore.cli.commands import mutstore
    except KeyboardInterrupt:  # click is not yet there to turn it into a message
        sys.exit("\nAborted!")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts and spill are removed
    mutstore(prog_name="mutstore")


def _use_utf8() -> None:
    """Pipes carry UTF-8, as files do. So does everything else under an ASCII locale, which has no word for the rest."""
    if sys.getfilesystemencoding() == "ascii":  # the arguments are decoded already, so only a new start helps
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper) and (stream.encoding == "ascii" or not stream.isatty()):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
