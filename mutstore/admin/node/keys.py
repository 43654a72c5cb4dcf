"""What keeps other users out of a local node: its folder's mode, its password, and the key that its nodes share."""

import os
import secrets
import stat
import subprocess
from pathlib import Path

from mutstore.admin.node.java import find_java
from mutstore.errors import StoreError, UsageError
from mutstore.formats.output_files import atomic_file
from mutstore.store.config import AUTHENTICATOR, USERNAME

_KEYSTORE_PASSWORD = "not-a-secret"  # Java demands one. It is the file's mode that guards the key


class NodeKeys:
    """The secret files in a cluster's folder."""

    def __init__(self, folder: Path) -> None:
        self.password_file = folder / "password"
        self.credentials_file = folder / "credentials"  # for cqlsh
        self._keystore = folder / "internode.p12"

    def make(self) -> None:
        """Makes the files that are missing. Each appears whole or not at all."""
        if not self.password_file.exists():
            _write_privately(self.password_file, secrets.token_hex(32))
        password = self.password_file.read_text().strip()
        login = f"[PlainTextAuthProvider]\nusername = {USERNAME}\npassword = {password}\n"
        _write_privately(self.credentials_file, login)
        if not self._keystore.exists():
            self._make_keystore()

    def settings(self) -> dict[str, object]:
        """For cassandra.yaml. The port between nodes cannot be shut and has no login, so it demands the shared key."""
        stores = {"keystore": str(self._keystore), "truststore": str(self._keystore), "store_type": "PKCS12"}
        passwords = dict.fromkeys(["keystore_password", "truststore_password"], _KEYSTORE_PASSWORD)
        demands = {"internode_encryption": "all", "optional": False, "require_client_auth": True}
        return {"authenticator": AUTHENTICATOR, "server_encryption_options": demands | stores | passwords}

    def _make_keystore(self) -> None:
        keytool = [find_java(), "-XX:TieredStopAtLevel=1", "sun.security.tools.keytool.Main"]
        request = "-genkeypair -keyalg EC -dname CN=mutstore -validity 36500 -storetype PKCS12 -storepass"
        with atomic_file(self._keystore) as draft:
            command = [*keytool, *request.split(), _KEYSTORE_PASSWORD, "-keystore", str(draft)]
            made = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, umask=0o077)
            if made.returncode:
                raise StoreError(f"Java could not make the node's key: {(made.stdout + made.stderr).strip()}")


def make_private(folder: Path) -> None:
    """Makes the folder, or takes away all that other users may do with it and with the node's files."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
        raise UsageError(
            f"{folder} is another user's or everyone's, and a node needs a private one. Choose another --dir"
        )
    _deny_others(folder)
    # The folder's mode protects these files only while they stay in it, so they get private modes too.
    names = ("data", "triggers", "cassandra.*", "logback.xml", "process.json", "cluster.json", "*.lock")
    for path in [path for name in names for path in folder.glob(name)]:
        _deny_others(path)
        for parent, folders, files in os.walk(path):
            for name in [*folders, *files]:
                _deny_others(Path(parent, name))


def _deny_others(path: Path) -> None:
    try:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            path.chmod(mode & ~0o077)
    except FileNotFoundError:  # a running node has just deleted it
        return


def _write_privately(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.touch(mode=0o600)
        draft.write_text(text)
