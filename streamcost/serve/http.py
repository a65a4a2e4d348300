"""The HTTP server, on threads beside the loop."""

import heapq
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.server import create_server

from streamcost.config import Config
from streamcost.config.daemon import Listening
from streamcost.errors import StreamcostError
from streamcost.inlet import Inlet
from streamcost.serve.routes import MAX_SCORERS, Routes
from streamcost.serve.vitals import Vitals
from streamcost.state.stored_engine import StoredEngine

log = logging.getLogger(__name__)

IDLE_SECONDS = 30
"""A connection that is silent for so long is closed, be it between requests or within one."""
_THREADS = 2 * MAX_SCORERS + 8
"""More threads than all POSTs may take, so that a flood of them cannot fail a probe."""
_CONNECTIONS = 500
_SPARE_CONNECTIONS = 16
"""Room above `_CONNECTIONS`, so that a probe always gets in. Waitress accepts none at its limit."""


@contextmanager
def serve_http(
    config: Config, stored: StoredEngine, vitals: Vitals, inlet: Inlet | None = None
) -> Iterator[str]:
    """Serve until the block ends. Gives the URL, with the port that was really bound."""
    with listen(config.http, "http.listen") as listener:
        routes = Routes(config, stored, vitals, inlet, loopback=is_loopback(listener))
        with serve_wsgi(routes, listener, _THREADS, config.limits.record_bytes) as url:
            remark = "" if routes.access.takes_posts else " (/score is off: no http.token)"
            log.info("serving %s%s", url, remark)
            yield url


@contextmanager
def serve_wsgi(
    application: WSGIApplication, listener: socket.socket, threads: int, body_bytes: int
) -> Iterator[str]:
    """Serve an application on threads until the block ends. Gives its URL."""
    host, port = listener.getsockname()[:2]
    channels: dict[int, Any] = {}
    server: Any = create_server(
        application,
        channels,
        sockets=[listener],
        threads=threads,
        connection_limit=_CONNECTIONS + _SPARE_CONNECTIONS,
        channel_timeout=IDLE_SECONDS,
        cleanup_interval=1,
        max_request_body_size=body_bytes + 1,  # The first size that is refused.
        recv_bytes=65_536,
        clear_untrusted_proxy_headers=False,  # Nothing trusts them, and output.headers may name them.
        ident="streamcost",
    )
    stop = threading.Event()
    thread = threading.Thread(target=_poll, args=(server, channels, stop), name="http", daemon=True)
    thread.start()
    try:
        yield f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"
    finally:
        server.task_dispatcher.shutdown()
        stop.set()
        server.pull_trigger()
        thread.join()
        wasyncore.close_all(channels)


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _poll(server: Any, channels: dict[int, Any], stop: threading.Event) -> None:
    """Run the server until `stop` is set. Waitress's own `run` cannot be ended from another thread."""
    while not stop.is_set():
        wasyncore.loop(timeout=1.0, use_poll=True, map=channels, count=1)
        if (excess := len(server.active_channels) - _CONNECTIONS) > 0:
            _close_quietest(server.active_channels.values(), excess)


def _close_quietest(connections: Iterable[Any], count: int) -> None:
    """Close the connections that have been silent for longest, unless a request is being worked on."""
    idle = (connection for connection in connections if not connection.requests)
    for connection in heapq.nsmallest(count, idle, key=lambda connection: connection.last_activity):
        connection.handle_close()


def listen(settings: Listening, key: str) -> socket.socket:
    """Bind a server's socket. `key` is where the config has its address."""
    try:
        found = socket.getaddrinfo(*settings.address(), type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "unknown host"
        raise StreamcostError(
            f"cannot listen on {settings.listen}: {cause}; choose another address in {key}"
        ) from error
