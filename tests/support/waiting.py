"""What tests of real servers need: patience, and a port."""

import random
import socket
import time

# Below the range that Linux gives to outgoing connections, one of which could take a port before its server.
_PORTS = range(20_000, 32_000)
_given = set()


def eventually(probe, timeout=60, every=0.05):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(every)
    return value


def free_port():
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with socket.socket() as probe:
            if port not in _given and probe.connect_ex(("127.0.0.1", port)):
                _given.add(port)
                return port
