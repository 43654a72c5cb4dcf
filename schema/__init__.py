"""The numbered CQL files that `init` applies, and the embedded store's tables."""

import re
from importlib.resources import files

FORMAT_VERSION = 2


def statements(suffix: str) -> list[str]:
    """The statements of every file with this suffix, in order and without comments."""
    sources = sorted((file for file in files(__name__).iterdir() if file.name.endswith(suffix)), key=lambda f: f.name)
    text = re.sub(r"--.*", "", "".join(source.read_text() for source in sources))
    return [statement.strip() for statement in text.split(";") if statement.strip()]
