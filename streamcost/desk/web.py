"""A request and a reply, as the desk's handlers see them."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote
from wsgiref.types import WSGIEnvironment

import msgspec

from streamcost.serve.bodies import Refusal

_LARGEST_NUMBER = 10**9


class WebRequest:
    """A request's method, path, parameters and cookies."""

    def __init__(self, environment: WSGIEnvironment) -> None:
        self.environment = environment
        self.method: str = environment["REQUEST_METHOD"].replace("HEAD", "GET")
        # PATH_INFO is decoded already, and an id may hold a slash.
        path = _as_text(environment["REQUEST_URI"].partition("?")[0])
        self.path = [unquote(part) for part in path.removeprefix("/").split("/")]
        self.query = dict(parse_qsl(_as_text(environment.get("QUERY_STRING", ""))))
        pairs = (pair.strip().partition("=") for pair in self.header("Cookie").split(";"))
        self.cookies = {name: unquote(value) for name, _, value in pairs}
        self.reviewer = ""

    def header(self, name: str) -> str:
        return _as_text(self.environment.get(f"HTTP_{name.upper().replace('-', '_')}", ""))

    def body(self) -> bytes:
        return bytes(self.environment["wsgi.input"].read())

    def number(self, name: str, default: int, most: int = _LARGEST_NUMBER) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) <= len(str(most)) and int(text) <= most):
            raise Refusal(HTTPStatus.BAD_REQUEST, "bad_query", f"{name} is a whole number up to {most:,}")
        return int(text)

    @property
    def is_from_elsewhere(self) -> bool:
        """Whether a browser sent it on behalf of another site. A page can set neither header."""
        if site := self.header("Sec-Fetch-Site"):
            return site not in ("same-origin", "none")
        origin = self.header("Origin")
        return bool(origin) and origin.partition("://")[2] != self.header("Host")


class WebReply(NamedTuple):
    """A reply's body, type, status and further headers."""

    body: bytes
    content_type: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: Sequence[tuple[str, str]] = ()


def json_reply(value: object, status: HTTPStatus = HTTPStatus.OK) -> WebReply:
    return WebReply(msgspec.json.encode(value) + b"\n", "application/json", status)


def redirect(location: str, *headers: tuple[str, str]) -> WebReply:
    return WebReply(b"", status=HTTPStatus.SEE_OTHER, headers=[("Location", location), *headers])


def _as_text(wsgi_string: str) -> str:
    return wsgi_string.encode("latin-1").decode(errors="replace")
