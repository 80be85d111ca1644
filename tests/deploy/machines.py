"""Stand-ins for separate machines: loopback addresses of their own, and a name server."""

import random
import socket
import socketserver
import struct
import sys
import threading
from contextlib import contextmanager

import pytest


def own_address():
    """A loopback address that nothing else uses, so that a service can keep its usual ports."""
    if sys.platform != "linux":
        pytest.skip("only Linux answers on all of 127.0.0.0/8")
    return "127." + ".".join(str(random.SystemRandom().randrange(1, 255)) for _ in range(3))


@contextmanager
def name_server(addresses):
    """Answer DNS queries for the A records in `addresses`, and yield the server's own address."""

    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            query, sock = self.request
            name_end = query.index(0, 12)
            name, question = query[13:name_end].decode(), query[12 : name_end + 5]
            found = addresses.get(name, []) if question.endswith(b"\0\1\0\1") else []
            header = query[:2] + struct.pack(">5H", 0x8180, 1, len(found), 0, 0)
            record = struct.pack(">3HIH", 0xC00C, 1, 1, 1, 4)
            records = b"".join(record + socket.inet_aton(address) for address in found)
            sock.sendto(header + question + records, self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield "{}:{}".format(*server.server_address)
        finally:
            server.shutdown()
