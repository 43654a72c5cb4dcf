"""The user's config file: projects (names for stores), and the options for reaching Cassandra."""

import os
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

import platformdirs

from mutstore.errors import InputError, UsageError, some_of
from mutstore.store.address import Address, parse_address

# How a client logs in to a node that `mutstore cassandra start` set up.
USERNAME = "mutstore"
AUTHENTICATOR = "mutstore.PasswordFile"
PASSWORD_PROPERTY = "mutstore.password_file"


def config_path() -> Path:
    return Path(os.environ.get("MUTSTORE_CONFIG") or platformdirs.user_config_path("mutstore") / "config.toml")


def read_config() -> dict[str, Any]:
    """The parsed file, which is empty if there is no file."""
    try:
        return tomllib.loads(config_path().read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(config_path(), f"this is not valid TOML ({error})") from error


def cassandra_option(name: str) -> str:
    """MUTSTORE_CASSANDRA_NAME, else `name` under [cassandra] in the config file, else ''."""
    return os.environ.get(f"MUTSTORE_CASSANDRA_{name.upper()}") or str(read_config().get("cassandra", {}).get(name, ""))


def choose_store(store: str | PathLike[str] | None = None, project: str | None = None) -> Address:
    """The store that was asked for, else MUTSTORE_STORE, else the default project, else ./mutstore.db."""
    if store and project:
        raise UsageError("give either `store=` or `project=`, not both")
    if not project and (named := store or os.environ.get("MUTSTORE_STORE")):
        return parse_address(named)
    config = read_config()
    project = project or config.get("default_project")
    return parse_address(_project_store(config, project) if project else "mutstore.db")


def add_project(name: str, store: str, default: bool) -> None:
    config = read_config()
    config.setdefault("projects", {})[name] = str(parse_address(store))
    if default:
        config["default_project"] = name
    _write_config(config)


def remove_project(name: str) -> None:
    config = read_config()
    _project_store(config, name)  # refuses an unknown name
    del config["projects"][name]
    if config.get("default_project") == name:
        del config["default_project"]
    _write_config(config)


def _project_store(config: dict[str, Any], name: str) -> str:
    projects = config.get("projects", {})
    if name not in projects:
        known = f"There are: {some_of(list(projects))}" if projects else "Add one with: mutstore project add NAME STORE"
        raise UsageError(f"no project is named {name}. {known}")
    return str(projects[name])


def _write_config(config: dict[str, Any]) -> None:
    import tomli_w

    from mutstore.formats.output_files import atomic_file

    config_path().parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(config_path()) as draft:
        draft.touch(mode=0o600)  # it may hold a password
        draft.write_text(tomli_w.dumps(config), encoding="utf-8")
