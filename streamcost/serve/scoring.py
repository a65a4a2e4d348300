"""POST /score: from a request's body to predictions, in short turns at the engine."""

import codecs
import json
import time
from collections.abc import Iterator
from http import HTTPStatus

import msgspec

from streamcost.events.decoder import Decoder
from streamcost.events.records import DeadLetter, Prediction, Record
from streamcost.state.stored_engine import StoredEngine

MAX_EVENTS = 1_000
PATIENCE_SECONDS = 10.0

_TURN_EVENTS = 32
_TURN_BYTES = 32_768
_MALFORMED = frozenset({"bad_encoding", "bad_json", "empty", "not_json"})
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Refusal(Exception):
    """Why a request gets no prediction."""

    def __init__(self, status: HTTPStatus, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason = status, reason


def score(body: bytes, decoder: Decoder, stored: StoredEngine) -> Prediction | list[Prediction | DeadLetter]:
    """In a list, an event that cannot be scored gets a dead letter in its place; alone, it is refused."""
    if (items := _items(body)) is not None:
        return _score_all(items, decoder, stored)
    [answer] = _score_all([body], decoder, stored)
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


def _score_all(items: list[bytes], decoder: Decoder, stored: StoredEngine) -> list[Prediction | DeadLetter]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    answers: list[Prediction | DeadLetter] = []
    for records in _turns(items):
        if time.monotonic() > deadline:
            detail = f"the list was not scored within {PATIENCE_SECONDS:g} s; send fewer events at a time"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "timeout", detail)
        batch = decoder.decode_events(records)
        with stored.reading() as engine:
            answers += engine.score(batch)
    return answers


def _turns(items: list[bytes]) -> Iterator[list[Record]]:
    """Parts so small that the stream and other callers hardly wait for one."""
    part: list[Record] = []
    size = 0
    for index, item in enumerate(items):
        part.append(Record("request", index, item))
        size += len(item)
        if len(part) == _TURN_EVENTS or size >= _TURN_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part
