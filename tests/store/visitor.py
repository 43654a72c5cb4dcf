"""A client of the tests' own node with no dependency, so that a second account can run it. It prints what it got."""

import json
import os
import socket
import ssl
import struct
import sys
import zlib

STARTUP, READY, QUERY, RESULT, AUTH_RESPONSE = 1, 2, 7, 8, 15


def ask(connection, opcode, body):
    connection.sendall(struct.pack(">BBhBi", 4, 0, 0, opcode, len(body)) + body)
    with connection.makefile("rb") as reply:
        *_, opcode, size = struct.unpack(">BBhBi", reply.read(9))
        return opcode, reply.read(size)


def sized(text, size=">i"):
    return struct.pack(size, len(text)) + text.encode()


def rows(host, port, query, login=None):
    """The result's bytes as text, or None if the node gives none."""
    with socket.create_connection((host, port), timeout=60) as connection:
        opcode, _ = ask(connection, STARTUP, b"\0\1" + sized("CQL_VERSION", ">H") + sized("3.0.0", ">H"))
        if opcode != READY and login:
            ask(connection, AUTH_RESPONSE, sized("\0{}\0{}".format(*login)))
        opcode, body = ask(connection, QUERY, sized(query) + b"\0\1\0")
    return body.decode("latin-1") if opcode == RESULT else None


def is_taken_for_a_node(host, port, tls):
    """Whether the port between nodes answers the greeting of one that has no key."""
    greeting = struct.pack(">IIB4sH", 0xCA552DFA, 13 << 24 | 12 << 16 | 12 << 8 | 1, 6, socket.inet_aton(host), 1)
    greeting += struct.pack(">I", zlib.crc32(b"\xfa\x2d\x55\xca" + greeting))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        plain = socket.create_connection((host, port), timeout=60)
        with context.wrap_socket(plain) if tls else plain as connection:
            connection.sendall(greeting)
            return len(connection.recv(64)) == 12  # two versions and a checksum
    except OSError:
        return False


def visit(host, port, storage_port, folder, query):
    files = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
    files += [os.path.join(folder, name) for name in ("password", "credentials", "cassandra.log")]
    logins = None, ("cassandra", "cassandra"), ("mutstore", "")
    return {
        "rows": [text for login in logins if (text := rows(host, int(port), query, login))],
        "as a node": any(is_taken_for_a_node(host, int(storage_port), tls) for tls in (False, True)),
        "files": [path for path in files if os.access(path, os.R_OK)],
    }


if __name__ == "__main__":
    print(json.dumps(visit(*sys.argv[1:])))
