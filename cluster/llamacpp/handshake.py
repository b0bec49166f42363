"""The first exchange of llama.cpp's RPC protocol, in each of its generations."""

from __future__ import annotations

import socket
import struct

HELLO = 14
# Protocol 4 added 24 bytes of capabilities. A worker hangs up on the size that it does not expect.
HELLO_SIZES = (24, 0)
LONGEST_MESSAGE = 256


class NotAWorker(OSError):
    """The peer hung up, or said something that no worker says."""


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = connection.recv(size - len(data))
        if not chunk:
            raise NotAWorker("it hung up")
        data += chunk
    return data


def _receive_sized(connection: socket.socket) -> bytes:
    (size,) = struct.unpack("<Q", _receive(connection, 8))
    if size > LONGEST_MESSAGE:
        raise NotAWorker("it speaks another language")
    return _receive(connection, size)


def request(connection: socket.socket, command: int, payload: bytes = b"") -> bytes:
    connection.sendall(struct.pack("<BQ", command, len(payload)) + payload)
    return _receive_sized(connection)


def greet(address: str, port: int, timeout: float) -> tuple[socket.socket, list[int]]:
    """A connection to a worker, and its protocol. This takes the worker's only client slot."""
    for size in HELLO_SIZES:
        connection = socket.create_connection((address, port), timeout)
        try:
            reply = request(connection, HELLO, bytes(size))
            if len(reply) >= 3:
                return connection, list(reply[:3])
        except (NotAWorker, ConnectionError):
            pass
        except socket.timeout:
            connection.close()
            raise NotAWorker("it accepts the connection and says nothing") from None
        connection.close()
    raise NotAWorker("it does not answer as a llama.cpp worker")


def offer(connection: socket.socket, major: int, minor: int) -> bool:
    """Answer a head's greeting as a worker of that protocol. True if the head goes on to a second request."""
    try:
        _receive(connection, 1)
        capabilities = _receive_sized(connection)
        reply = bytes([major, minor, 0]) + (bytes(1 + len(capabilities)) if capabilities else b"")
        connection.sendall(struct.pack("<Q", len(reply)) + reply)
        return bool(connection.recv(1))
    except OSError:
        return False
