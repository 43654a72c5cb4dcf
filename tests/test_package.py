"""What is shipped: the wheel, the public names and the Compose file."""

import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest

from tests import pins
from tests.needs import program

ROOT = Path(__file__).parents[1]
SOURCES = [path for folder in ("mutstore", "loaders", "schema", "web") for path in (ROOT / folder).rglob("*.py")]


def test_the_public_names_and_their_arguments_are_as_promised():
    assert pins.PUBLIC_NAMES.read_text() == pins.public_names(), pins.STALE


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("mutstore", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "mutstore.loaders.contract" in TopologicalSorter(imports).static_order()  # which raises on a circle


def test_the_dependencies_are_what_the_code_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = {re.match(r"[\w-]+", own)[0] for own in [*project["dependencies"], *extras["pandas"], *extras["spark"]]}
    code = "".join(path.read_text() for path in [*SOURCES, *(ROOT / "mutstore").rglob("*.pyx")])
    imports = re.findall(r"^ *from (\w+)\S* import |^ *import (\w+)", code, re.MULTILINE)
    provided = {"mutstore", "_typeshed", "py4j"}  # the last is part of PySpark
    modules = set(map("".join, imports)) - sys.stdlib_module_names - provided
    homes = packages_distributions()
    assert {homes[module][0].lower().replace("_", "-") for module in modules} == declared


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    names = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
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
            if path.suffix in (".py", ".cql", ".sql", ".java", ".html", ".js", ".css")
        ]
        assert {f"{prefix}{path.relative_to(source)}" for path in files} <= shipped
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in shipped)
    assert {name.split("/")[0] for name in shipped if ".dist-info" not in name} == {"mutstore"}
    demo = "import mutstore.cli.commands as c; print(c.__file__); c.mutstore(['demo', '--no-serve'])"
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
