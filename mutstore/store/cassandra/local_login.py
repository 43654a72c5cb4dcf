"""Logs in to the user's own local nodes, and gives their passwords to nobody else."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from cassandra.auth import PlainTextAuthenticator
from cassandra.cluster import DefaultConnection

from mutstore.store.config import AUTHENTICATOR, PASSWORD_PROPERTY, USERNAME

_LOOKS = 3  # the kernel's list of sockets can skip one while others come and go


class LoginConnection(DefaultConnection):  # type: ignore[misc]
    """The driver tells an AuthProvider only the host. Who holds the other end can be learnt only from the socket."""

    def _handle_startup_response(self, response: Any, *arguments: Any, **options: Any) -> None:
        if getattr(response, "authenticator", None) == AUTHENTICATOR and (password := _password_for(self._socket)):
            self.authenticator = PlainTextAuthenticator(USERNAME, password)
        super()._handle_startup_response(response, *arguments, **options)


def _password_for(connection: socket.socket) -> str | None:
    """That of the node at the other end, if this user runs it. Anyone may take the port of a node that has stopped."""
    with suppress(OSError):
        ends = _plain(connection.getpeername()), _plain(connection.getsockname())
        for node, password_file in _nodes_of_this_user(*ends[0]) * _LOOKS:
            with suppress(psutil.Error):
                if any((_plain(held.laddr), _plain(held.raddr)) == ends for held in node.net_connections("tcp")):
                    return password_file.read_text().strip()
    return None


def _nodes_of_this_user(host: str, port: int) -> list[tuple[psutil.Process, Path]]:
    """Found among the processes, so that no variable, working directory or list on disk has to be right."""
    nodes, prefix = [], f"-D{PASSWORD_PROPERTY}="
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().real == os.geteuid() and f"-Dmutstore.node={host}:{port}" in (words := process.cmdline()):
                nodes += [(process, Path(word.removeprefix(prefix))) for word in words if word.startswith(prefix)]
    return nodes


def _plain(end: Any) -> tuple[str, int]:
    """Java holds IPv4 connections on IPv6 sockets. A listening socket has no other end."""
    return (end[0].removeprefix("::ffff:"), end[1]) if end else ("", 0)
