"""What is shipped: the wheel, the public names and the Compose file."""

import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

import mutstore
from tests.needs import program

ROOT = Path(__file__).parents[1]


def test_the_public_names():
    names = "Database InputError LoadError LoadReport MutstoreError Read ReadWalker Reads StoreError Table UsageError"
    names += " copy coverage init open open_reads sql"
    assert [getattr(mutstore, name).__name__ for name in mutstore.__all__] == names.split(" ")


def test_the_public_names_for_spark():
    from mutstore import spark

    assert [getattr(spark, name).__name__ for name in spark.__all__] == ["register"]


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = (path for folder in ("mutstore", "loaders", "schema", "web") for path in (ROOT / folder).rglob("*.py"))
    names = {".".join(path.parent.relative_to(ROOT).parts) for path in found}
    assert {name if name.startswith("mutstore") else f"mutstore.{name}" for name in names} == set(listed)


@pytest.mark.long
def test_a_wheel_built_from_the_sdist_holds_every_module_and_runs(tmp_path, monkeypatch):
    source, built = (
        tmp_path / "source",
        shutil.ignore_patterns(".*", "*.so", "__pycache__", "*.egg-info", "build", "data"),
    )
    shutil.copytree(ROOT, source, symlinks=True, ignore=built)
    monkeypatch.setenv("CFLAGS", "-O0")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    with tarfile.open(next((source / "dist").glob("*.tar.gz"))) as sdist:
        sources = {name.partition("/")[2] for name in sdist.getnames()}
    assert {str(path.relative_to(source)) for path in (source / "mutstore").rglob("*.px[di]")} <= sources
    assert {str(path.relative_to(source)) for path in (source / "mutstore").rglob("*.pyx")} <= sources
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        shipped = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    for folder, prefix in [("mutstore", ""), ("loaders", "mutstore/"), ("schema", "mutstore/"), ("web", "mutstore/")]:
        files = [
            path
            for path in (source / folder).rglob("*")
            if path.suffix in (".py", ".cql", ".sql", ".html", ".js", ".css")
        ]
        assert {f"{prefix}{path.relative_to(source)}" for path in files} <= shipped
    assert {name.split("/")[0] for name in shipped if ".dist-info" not in name} == {"mutstore"}
    demo = "import mutstore.cli as cli; print(cli.__file__); cli.mutstore(['demo', '--no-serve'])"
    ran = subprocess.run(
        [sys.executable, "-c", demo], cwd=tmp_path / "site", check=True, capture_output=True, text=True
    )
    assert ran.stdout.startswith(str(tmp_path / "site"))


def test_the_compose_file_is_valid():
    plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    compose = ["docker", "compose"] if plugin else [program("docker-compose")]
    assert "service_healthy" in subprocess.check_output([*compose, "config"], cwd=ROOT, text=True)
