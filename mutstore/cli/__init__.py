"""The command line. Commands import what they need when they run, so that starting costs little."""

import os
import signal
import sys


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that nothing here uses
    try:
        from mutstore.cli.commands import mutstore
    except KeyboardInterrupt:  # click is not yet there to turn it into a message
        sys.exit("\nAborted!")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts and spill are removed
    mutstore(prog_name="mutstore")
