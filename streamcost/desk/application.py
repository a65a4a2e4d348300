"""The desk as a whole: its parts, and the WSGI application that routes requests to them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http import HTTPStatus
from importlib import resources
from typing import Any, Literal, NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import generate_latest

from streamcost.config import Config
from streamcost.desk import api, pages
from streamcost.desk.claims import Claims
from streamcost.desk.database import Database, note, open_database, reading
from streamcost.desk.feeds import Feed
from streamcost.desk.follower import Follower
from streamcost.desk.lookup import CaseFinder
from streamcost.desk.metrics import desk_registry
from streamcost.desk.questions import question_of
from streamcost.desk.settings import desk_folder, desk_settings
from streamcost.desk.sign_in import SignIn
from streamcost.desk.verdicts import Verdicts
from streamcost.desk.web import WebReply, WebRequest, json_reply
from streamcost.errors import StreamcostError
from streamcost.serve.bodies import Refusal
from streamcost.serve.http import is_loopback, listen, serve_wsgi

log = logging.getLogger(__name__)

_THREADS, _BODY_BYTES = 16, 2_000_000
_TEXT = "text/plain; charset=utf-8"
_ASSETS = {"desk.css": "text/css", "desk.js": "text/javascript", "icon.svg": "image/svg+xml"}
_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'"
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # A case must not outlast `forget` on a reviewer's disk.
}


class Desk:
    """The desk's parts, and its WSGI application, which is called on many threads at once."""

    def __init__(self, config: Config, database: Database, feed: Feed, sign_in: SignIn) -> None:
        self.config, self.feed, self.sign_in, self._folder = config, feed, sign_in, database.folder
        self.question, self.claims = question_of(config), Claims()
        self.follower, self.verdicts = Follower(config, database, feed), Verdicts(config, database, feed)
        self.registry, self.url = desk_registry(self), ""
        pages.compile_templates()

    @contextmanager
    def lookup(self) -> Iterator[CaseFinder]:
        with reading(self._folder) as connection:
            yield CaseFinder(connection, self.config, self.question)

    def __call__(self, environment: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        reply = self._answer(WebRequest(environment))
        headers = [("Content-Type", reply.content_type), ("Content-Length", str(len(reply.body)))]
        if reply.status == HTTPStatus.UNAUTHORIZED:
            headers.append(("WWW-Authenticate", "Bearer"))
        start_response(
            f"{reply.status.value} {reply.status.phrase}", [*headers, *_HEADERS.items(), *reply.headers]
        )
        return [] if environment["REQUEST_METHOD"] == "HEAD" else [reply.body]

    def _answer(self, request: WebRequest) -> WebReply:
        pattern = "/".join("*" if n == 1 else part for n, part in enumerate(request.path))
        route = _ROUTES.get((request.method, pattern))
        try:
            if route:
                return self._served(route, request)
            if methods := [method for method, known in _ROUTES if known == pattern]:
                raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "wrong_method", f"this path takes {methods[0]}")
            raise Refusal(HTTPStatus.NOT_FOUND, "not_found", "there is no such page")
        except Refusal as error:
            refusal = error
        except StreamcostError as error:
            log.error("could not answer /%s: %s", pattern, error)
            refusal = Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "unavailable", str(error))
        except Exception as error:  # Only its type is logged: its message may quote the event.
            log.error("could not answer /%s: %s", pattern, type(error).__name__)
            refusal = Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "internal_error", type(error).__name__)
        if route.kind == "page" if route else "text/html" in request.header("Accept"):
            return pages.refused(self, request, refusal)
        return json_reply({"reason": refusal.reason, "detail": str(refusal)}, refusal.status)

    def _served(self, route: "_Route", request: WebRequest) -> WebReply:
        if route.kind != "open":
            self.sign_in.check(request)
            request.reviewer = self.sign_in.reviewer(request)
        named = [pages.name_newcomer(request)] if route.kind == "page" and not request.reviewer else []
        reply = route.handle(self, request)
        return reply._replace(headers=[*reply.headers, *named])


@contextmanager
def open_desk(config: Config, feed_of: Callable[[Config, Any], Feed]) -> Iterator[Desk]:
    """Serve the desk until the block ends. The caller runs its follower."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(desk_settings(config), "desk.listen"))
        sign_in = SignIn(config, loopback=is_loopback(listener))
        database = stack.enter_context(open_database(desk_folder(config)))
        with database.writing() as connection:
            positions = note(connection, "positions", {})
        desk = Desk(config, database, stack.enter_context(closing(feed_of(config, positions))), sign_in)
        desk.url = stack.enter_context(serve_wsgi(desk, listener, _THREADS, _BODY_BYTES))
        yield desk


def _asset(desk: Desk, request: WebRequest) -> WebReply:
    content = resources.files(__package__).joinpath("static", name := request.path[0]).read_bytes()
    return WebReply(content, f"{_ASSETS[name]}; charset=utf-8")


def _metrics(desk: Desk, request: WebRequest) -> WebReply:
    desk.sign_in.access.check_scrape(request.environment)
    return WebReply(generate_latest(desk.registry), "text/plain; version=0.0.4; charset=utf-8")


def _health(desk: Desk, request: WebRequest) -> WebReply:
    """Answer a probe. The desk stays healthy without Kafka, so that its pages can say what is wrong."""
    if not desk.follower.is_alive():
        return WebReply(b"the loop is stuck\n", _TEXT, HTTPStatus.SERVICE_UNAVAILABLE)
    obstacle = desk.feed.obstacle()
    return WebReply(f"ok, but {obstacle}\n".encode() if obstacle else b"ok\n", _TEXT)


class _Route(NamedTuple):
    handle: Callable[[Desk, WebRequest], WebReply]
    kind: Literal["page", "json", "open"]


_ROUTES = {
    ("GET", ""): _Route(pages.queue, "page"),
    ("GET", "next"): _Route(pages.next_case, "page"),
    ("GET", "case"): _Route(pages.case, "page"),
    ("GET", "verdicts"): _Route(pages.verdicts, "page"),
    ("POST", "sign-in"): _Route(pages.sign_in, "open"),
    ("POST", "sign-out"): _Route(pages.sign_out, "page"),
    ("GET", "cases"): _Route(api.list_cases, "json"),
    ("GET", "cases/*"): _Route(api.show_case, "json"),
    ("POST", "cases/*/verdict"): _Route(api.give_verdict, "json"),
    ("DELETE", "cases/*/verdict"): _Route(api.take_verdict_back, "json"),
    ("POST", "verdicts"): _Route(api.give_verdict, "json"),
    ("DELETE", "verdicts"): _Route(api.take_verdict_back, "json"),
    ("POST", "pulse"): _Route(api.pulse, "json"),
    ("GET", "metrics"): _Route(_metrics, "open"),
    ("GET", "healthz"): _Route(_health, "open"),
    ("GET", "readyz"): _Route(_health, "open"),
    **{("GET", name): _Route(_asset, "open") for name in _ASSETS},
}
