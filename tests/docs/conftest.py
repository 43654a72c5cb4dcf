import pytest

from tests.docs.shell import run_line


@pytest.fixture
def type_in(tmp_path, monkeypatch):
    """Runs a line in an empty folder, on one core: worker processes would take longer to start than the work takes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})
    monkeypatch.setenv("MUTSTORE_CONFIG", str(tmp_path / "config.toml"))
    return lambda line: run_line(line, monkeypatch)
