"""The body of a POST: one record or a list of them, and the answer in the same shape."""

import codecs
import json
from collections.abc import Callable, Sequence
from http import HTTPStatus

import msgspec

from streamcost.events.records import DeadLetter

MAX_EVENTS = 1_000
PATIENCE_SECONDS = 10.0

_MALFORMED = frozenset({"bad_encoding", "bad_json", "empty", "not_json"})
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Refusal(Exception):
    """Why a request is not served."""

    def __init__(self, status: HTTPStatus, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason = status, reason


def answer_body(body: bytes, answer_all: Callable[[list[bytes]], Sequence[object]]) -> object:
    """In a list, a record that cannot be used gets a dead letter in its place; alone, it is refused."""
    if (items := _items(body)) is not None:
        return answer_all(items)
    [answer] = answer_all([body])
    if isinstance(answer, DeadLetter):
        status = HTTPStatus.BAD_REQUEST if answer.reason in _MALFORMED else HTTPStatus.UNPROCESSABLE_ENTITY
        raise Refusal(status, answer.reason, answer.detail)
    return answer


def _items(body: bytes) -> list[bytes] | None:
    """The JSON of each element. None unless the body is a well-formed list: the engine says what it is."""
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if not body.startswith(b"["):
        return None
    try:
        return [bytes(item) for item in _within_limit(_split(body))]
    except (ValueError, RecursionError):
        pass
    try:  # Like the stream, take NaN and Infinity, which strict JSON forbids.
        return [json.dumps(item).encode() for item in _within_limit(json.loads(body.decode()))]
    except (ValueError, RecursionError):
        return None


def _within_limit(items: list[msgspec.Raw]) -> list[msgspec.Raw]:
    if len(items) > MAX_EVENTS:
        detail = f"the list holds {len(items):,} events; send at most {MAX_EVENTS:,} at a time"
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_many_events", detail)
    return items
