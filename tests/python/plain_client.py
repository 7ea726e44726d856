"""A client that uses nothing of Gantry's but docs/protocol.md."""

import itertools
import socket

import msgpack

REQUEST, REPLY = 0, 1


class RefusedError(Exception):
    """Its argument is the protocol's error map."""


class PlainClient:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.ids = itertools.count()
        self.messages = msgpack.Unpacker(self.socket.makefile("rb", buffering=0))

    def request(self, method, fields):
        ours = next(self.ids)
        self.socket.sendall(msgpack.packb([REQUEST, ours, method, [fields]]))
        for kind, *rest in self.messages:
            if kind != REPLY or rest[0] != ours:
                continue
            _, error, result = rest
            if error:
                raise RefusedError(error)
            return result
        raise ConnectionError("the daemon hung up")

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
