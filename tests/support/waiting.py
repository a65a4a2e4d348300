"""What tests of real servers need: patience, and a port."""

import random
import socket
import time

# Below the range that Linux gives to outgoing connections, one of which could take a port before its server.
_PORTS = range(20_000, 32_000)
_given = set()
_REST_FOR_WORK, _LONGEST_REST = 15, 0.25


def eventually(probe, timeout=60, every=0.05):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    while True:
        began = time.thread_time()
        if value := probe():
            return value
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        # A costly probe, such as a scrape, must leave the processor to what it is waiting for.
        time.sleep(max(every, min(_REST_FOR_WORK * (time.thread_time() - began), _LONGEST_REST)))


def free_port():
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with socket.socket() as probe:
            if port not in _given and probe.connect_ex(("127.0.0.1", port)):
                _given.add(port)
                return port
