"""The SQL command."""

import sys
from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import FILE, FILE_OR_TEXT, output_options, store_options, workers_option
from mutstore.cli.cql import run_statements, script_of, statement_options, typed_statements
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import TABLE_FORMATS
from mutstore.engine.memory import memory_cap
from mutstore.errors import UsageError
from mutstore.options import AS_OF

_FORMATS = (*TABLE_FORMATS, "orc")
_LEAST_MEMORY = 256 << 20  # with less, DuckDB and Arrow abort as they are loaded


@click.command()
@statement_options
@click.option(
    "--reads",
    type=FILE_OR_TEXT,
    metavar="[NAME=]FILES",
    multiple=True,
    help="A table over a BAM, CRAM or SAM file or a quoted glob.",
)
@click.option("--reference", type=FILE, metavar="FASTA", help="The reference of CRAM files.")
@click.option("--database", type=FILE, help="A DuckDB file that keeps the tables you create.")
@flags(AS_OF)
@output_options(_FORMATS)
@workers_option
@store_options
def sql(
    statement: str | None,
    script: str | None,
    file: Path | None,
    reads: tuple[str, ...],
    reference: Path | None,
    database: Path | None,
    as_of: int | None,
    form: str | None,
    output: Path | None,
    workers: int | None,
) -> None:
    """Run SQL on reads, their coverage, the store and your own files.

    Statements come from the argument, a file, standard input or a prompt. A store, if there is one, gives the tables
    samples, mutations, depth and unread. DESCRIBE lists a table's columns. In coverage(TABLE, SAMPLE), a sample is a
    file's name without its extension.

    \b
    Example:
      mutstore sql --reads 'reads=run/*.bam' "SELECT * FROM coverage('reads', 'p07') WHERE coverage < 20"
      mutstore sql "SELECT mutation, count(*) FROM mutations GROUP BY ALL" -o counts.parquet
    """
    if (memory_cap() or _LEAST_MEMORY) < _LEAST_MEMORY:
        raise MemoryError
    from mutstore.formats.output_files import check_may_replace
    from mutstore.formats.table import Table
    from mutstore.formats.table_output import format_of
    from mutstore.sql_tables.duckdb_session import BED_HINT, Session, statements_of
    from mutstore.sql_tables.duckdb_statements import split_statements

    text = script_of("SQL", statement, script, file)
    if output and database and output.resolve() == database.resolve():
        raise UsageError(f"{output} is also the database. Choose another name")
    if not form and format_of(output, ("bed",)):
        raise UsageError(f"-o would write a table with a header and 1-based positions into {output}. {BED_HINT}")
    scripted: list[str] = []
    if text is not None or not sys.stdin.isatty():
        scripted = statements_of(sys.stdin.read() if text is None else text)
        statements = iter(scripted)
    elif output:
        raise UsageError("-o does not go with the prompt. There, write COPY (SELECT ...) TO 'FILE'")
    else:
        statements = typed_statements("sql", split_statements)
    meta = click.get_current_context().meta
    store: dict[str, Any] = {"store": meta.get("store"), "project": meta.get("project"), "as_of": as_of}
    with Session(reads=_tables(reads), reference=reference, database=database, workers=workers, **store) as session:
        if output:
            *earlier, last = scripted
            run_statements(earlier, session.run, form if form in ("tsv", "csv", "json") else None, None)
            statements = iter([last])

        def run(statement: str) -> Table:
            if output:
                check_may_replace(output, session.inputs())
            table = session.run(statement)
            if output and not table.columns:
                raise UsageError(f"the last statement ran, but gives no rows for {output}. End with a SELECT")
            return table

        run_statements(statements, run, form or format_of(output, _FORMATS), output, prompting=not scripted)


def _tables(declarations: tuple[str, ...]) -> dict[str, list[str]]:
    """The file patterns of each table, from the values of --reads."""
    tables: dict[str, list[str]] = {}
    for text in declarations:
        name, sign, pattern = text.partition("=")
        if not (sign and name.isidentifier()) or Path(text).is_file():
            name, pattern = "reads", text
        tables.setdefault(name.lower(), []).append(pattern)
    return tables
