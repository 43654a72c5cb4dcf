"""Which user of this machine holds the other end of a loopback connection. Linux tells, through sock_diag(7)."""

import os
import socket
import struct
from ipaddress import IPv4Address, IPv6Address, ip_address

Endpoint = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY_STATE = _NO_COOKIE = 0xFFFFFFFF
_LOOPBACK_INTERFACE = 1
_UNMAPPED_USER = 65534  # in a user namespace, this stands for everyone outside it

_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence, port
_ENDS = struct.Struct("!HH16s16s")  # the start of inet_diag_sockid: two ports, two addresses
_REQUEST = struct.Struct(f"=BBxxI{_ENDS.size}sIII")  # inet_diag_req_v2
_REPLY = struct.Struct(f"=B3x{_ENDS.size}s24xII")  # inet_diag_msg: family, ends, user, inode


def is_same_user(client: Endpoint, server: Endpoint) -> bool:
    user = user_of(client, server)
    return user == os.geteuid() and user != _UNMAPPED_USER


def user_of(client: Endpoint, server: Endpoint) -> int | None:
    """The id of the user who made the client's socket, or None if that cannot be learnt.

    The kernel looks one socket up in a hash table, so the cost does not grow with their number as /proc/net/tcp does.
    """
    source, target = _unmapped(ip_address(client[0])), _unmapped(ip_address(server[0]))
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    ends = _ENDS.pack(client[1], server[1], source.packed, target.packed)
    reply = _ask_kernel(
        _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY_STATE, ends, _LOOPBACK_INTERFACE, _NO_COOKIE, _NO_COOKIE)
    )
    if len(reply) < _REPLY.size:
        return None
    family, ends, user, inode = _REPLY.unpack_from(reply)
    *ports, packed_source, packed_target = _ENDS.unpack(ends)
    size = 4 if family == socket.AF_INET else 16
    addresses = [_unmapped(ip_address(packed[:size])) for packed in (packed_source, packed_target)]
    # With no such connection, the kernel offers whatever listens on the client's port.
    is_match = ports == [client[1], server[1]] and addresses == [source, target]
    # A socket that its process has closed has no inode, and may show as root's.
    return int(user) if is_match and inode else None


def can_tell_users(listener: socket.socket) -> bool:
    """Whether the lookup works on this system, as tried on a connection from this process."""
    server = listener.getsockname()[:2]
    try:
        with socket.create_connection(server, timeout=5) as client:
            return is_same_user(client.getsockname()[:2], server)
    except OSError:
        return False


def _unmapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 socket can reach an IPv4 server, and then both ends are written as ::ffff:a.b.c.d."""
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _ask_kernel(request: bytes) -> bytes:
    """The body of the kernel's reply. It is empty if there is no such socket, or no sock_diag."""
    if not hasattr(socket, "AF_NETLINK"):
        return b""
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.settimeout(5)
            kernel.connect((0, 0))  # so that no process can answer in the kernel's place
            kernel.send(header + request)
            reply = kernel.recv(8192)
    except OSError:
        return b""
    return reply[_HEADER.size :] if _HEADER.unpack_from(reply)[1] == _SOCK_DIAG_BY_FAMILY else b""
