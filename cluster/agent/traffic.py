"""Bytes moved on each TCP connection, from Linux's socket diagnostics (what `ss -i` shows)."""

from __future__ import annotations

import contextlib
import socket
import struct
import sys

_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _TCP_INFO = 4, 20, 0x301, 2
_ESTABLISHED = 1 << 1
_HEADER, _MESSAGE, _INODE_AT, _BYTES_AT = 16, 72, 68, 120


def _counters(message: bytes) -> tuple[int, int]:
    at = _MESSAGE
    while at + 4 <= len(message):
        size, kind = struct.unpack_from("=HH", message, at)
        if kind == _TCP_INFO and size >= 4 + _BYTES_AT + 16:
            sent, received = struct.unpack_from("=QQ", message, at + 4 + _BYTES_AT)
            return sent, received
        at += max(4, size + 3 & ~3)
    return 0, 0


def by_inode() -> dict[int, tuple[int, int, int]]:
    """Bytes sent and received, and retransmissions, of established IPv4 connections, if the system says."""
    found: dict[int, tuple[int, int, int]] = {}
    if sys.platform != "linux":
        return found
    query = struct.pack("=BBBxI48x", socket.AF_INET, socket.IPPROTO_TCP, 1 << _TCP_INFO - 1, _ESTABLISHED)
    with contextlib.suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as link:
        link.settimeout(2)
        link.send(struct.pack("=IHHII", _HEADER + len(query), _BY_FAMILY, _DUMP_REQUEST, 1, 0) + query)
        while True:
            data = link.recv(1 << 16)
            while data:
                size, kind = struct.unpack_from("=IH", data)
                if kind != _BY_FAMILY:
                    return found
                message, data = data[_HEADER:size], data[size + 3 & ~3 :]
                found[struct.unpack_from("=I", message, _INODE_AT)[0]] = (*_counters(message), message[3])
    return found


def are_flowing(inodes: list[int]) -> bool:
    found = by_inode()
    return all(inode in found and not found[inode][2] for inode in inodes)
