"""coverage() as a table function that runs in many tasks.

A Python table function runs in one task, and holds all its rows at once. So ours only lists the shares of a call. A
function in SQL spreads them over the cluster, where each is counted into packed batches and unpacked batch by batch.
"""

import pickle
from collections.abc import Iterator, Mapping

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.functions import arrow_udf, udtf  # type: ignore[attr-defined]  # its types omit arrow_udf

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.table import arrow_schema
from mutstore.sql_tables.coverage import COLUMNS, SETTINGS, called
from mutstore.sql_tables.reads import ReadsTable
from mutstore.sql_tables.shares import Share, shares_of

MOST_PACKED = 1 << 29  # bytes from one share
_MOST_TASKS = 2000
_ROWS_IN_BATCH = 1 << 16

_ROW = "contigName STRING, start BIGINT, `end` BIGINT, coverage DOUBLE"
_SCHEMA = arrow_schema(dict(zip(COLUMNS, [str, int, int, float], strict=True)))
_FUNCTION = """CREATE OR REPLACE TEMPORARY FUNCTION {name}(
    `table` STRING, sample STRING, type STRING DEFAULT 'blocks', `window` STRING DEFAULT NULL,
    region STRING DEFAULT NULL
) RETURNS TABLE({row}) RETURN
SELECT inline(mutstore_unpacked(packed)) FROM (
    SELECT explode(mutstore_counted(share)) AS packed FROM (
        SELECT /*+ REPARTITION({tasks}) */ share
        FROM mutstore_shares(`table`, region, sample, type, `window`, {settings})
    )
)"""


def register_coverage(session: SparkSession, tables: Mapping[str, ReadsTable], share_size: int, cores: int) -> None:
    class Shares:
        def eval(self, table: str | None, region: str | None, *arguments: str | None) -> Iterator[tuple[bytes]]:
            if (name := (table or "").lower()) not in tables:
                hint = f"There are: {some_of(list(tables))}" if tables else "Register one with reads={NAME: FILES}"
                raise UsageError(f"no table of reads is named '{table}'. {hint}")
            for share in shares_of(called(tables[name], *arguments), region, share_size):
                yield (pickle.dumps(share),)

    if not session.catalog.functionExists("mutstore_counted"):  # a later call keeps what the user has set
        for setting in SETTINGS:
            session.sql(f"DECLARE OR REPLACE VARIABLE {setting} STRING")
    shares = udtf(Shares, returnType="share BINARY", useArrow=False)
    session.udtf.register("mutstore_shares", shares.asDeterministic())  # type: ignore[union-attr]
    session.udf.register("mutstore_counted", arrow_udf(_counted, "ARRAY<BINARY>"))
    session.udf.register("mutstore_unpacked", arrow_udf(_unpacked, f"ARRAY<STRUCT<{_ROW}>>"))
    largest = max((path.stat().st_size for table in tables.values() for path in table.files.values()), default=0)
    tasks = min(max(-(-largest // share_size), cores), _MOST_TASKS)
    for name in ("coverage", "bdg_coverage"):
        session.sql(_FUNCTION.format(name=name, row=_ROW, tasks=tasks, settings=", ".join(SETTINGS)))


def _counted(shares: Iterator[pa.Array]) -> Iterator[pa.Array]:
    for share in (share for some in shares for share in some.to_pylist()):
        yield pa.array([list(_packed(pickle.loads(share)))], pa.list_(pa.binary()))


def _packed(share: Share) -> Iterator[bytes]:
    size, options = 0, pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    for batch in share.batches():
        for some in pa.table(batch).cast(_SCHEMA).to_batches(_ROWS_IN_BATCH):
            with pa.ipc.new_stream(packed := pa.BufferOutputStream(), _SCHEMA, options=options) as writer:
                writer.write(some)
            if (size := size + packed.tell()) > MOST_PACKED:
                cause = f"one task's rows of coverage() pass {MOST_PACKED >> 20} MB"
                raise InputError(share.whole.tracks[0], f"{cause}. Index the file, or lower partition_bytes")
            yield packed.getvalue().to_pybytes()


def _unpacked(packed: Iterator[pa.Array]) -> Iterator[pa.Array]:
    for one in (one for some in packed for one in some):
        rows = pa.ipc.open_stream(one.as_buffer()).read_next_batch()
        yield pa.ListArray.from_arrays([0, len(rows)], rows.to_struct_array())
