"""The tables of a store: numbered .cql files for Cassandra, and .sql files for the embedded store.

`mutstore init` applies them in order. Start with 001_core.cql, which explains each table.
"""

import re
from importlib.resources import files

FORMAT_VERSION = 2


def statements(suffix: str) -> list[str]:
    """The statements of every file with this suffix, in order and without comments."""
    sources = sorted((file for file in files(__name__).iterdir() if file.name.endswith(suffix)), key=lambda f: f.name)
    text = re.sub(r"--.*", "", "".join(source.read_text() for source in sources))
    return [statement.strip() for statement in text.split(";") if statement.strip()]
