"""POST /events and POST /labels: records go into the stream, and are answered once they are safe there."""

import codecs
import uuid
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from streamcost.config.names import suggestion
from streamcost.errors import TransportError
from streamcost.events.layout import ABSENT
from streamcost.events.personal import json_without_codes
from streamcost.events.records import (
    ASKED,
    LABEL_SOURCE,
    OWN_LAYOUT,
    DeadLetter,
    EventId,
    Headers,
    Prediction,
    Record,
)
from streamcost.inlet import Incoming, Inlet
from streamcost.serve.bodies import PATIENCE_SECONDS, Refusal
from streamcost.state.answers import AnswerBook
from streamcost.state.stored_engine import StoredEngine


class Accepted(msgspec.Struct):
    """The answer to a label that is safely in the stream."""

    id: EventId
    accepted: bool = True


class Ingest:
    """Puts posted records into the stream. The loop reads them like any others, and leaves its answers."""

    def __init__(self, stored: StoredEngine, answers: AnswerBook, inlet: Inlet) -> None:
        self._stored, self._answers, self._inlet = stored, answers, inlet

    def events(self, items: list[bytes], headers: Headers) -> list[Prediction | DeadLetter]:
        decoder = self._stored.decoder
        batch, items = decoder.decode_events(_as_records(items)), list(items)
        keys = {row: str(batch.keys[row]) for row in range(len(batch)) if batch.faults[row] is None}
        for row in [row for row in keys if not batch.has_id[row]]:
            keys[row] = uuid.uuid4().hex
            items[row] = _with_field(items[row], self._stored.config.event.id, keys[row])
            if fault := decoder.decode_events(_as_records(items[row : row + 1])).faults[0]:
                batch.faults[row] = fault  # The id has taken it over a limit.
                del keys[row]

        given = self._answers.find(list(keys.values()))
        first_rows = {key: row for row, key in reversed(keys.items()) if key not in given}
        rows = sorted(first_rows.values())
        refused = self._append(
            {row: Incoming(keys[row], _to_store(items[row]), [*headers, ASKED]) for row in rows}
        )
        awaited = [keys[row] for row in rows if row not in refused]
        given |= self._answers.find(awaited, PATIENCE_SECONDS)
        answers: dict[str, Prediction | DeadLetter] = {key: each.prediction for key, each in given.items()}
        set_aside = self._stored.quarantine.letters
        answers |= {key: letter for key in awaited if key not in given and (letter := set_aside.get(key))}
        if not answers.keys() >= set(awaited):
            detail = (
                f"the stream has the events, but gave no decision within {PATIENCE_SECONDS:g} s; ask again"
            )
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "timeout", detail)
        answers |= {keys[row]: letter for row, letter in refused.items()}
        return [answers[keys[row]] if row in keys else batch.faults[row] for row in range(len(batch))]

    def labels(self, items: list[bytes], source: str | None) -> list[Accepted | DeadLetter]:
        sources = self._sources_of(items, source)
        marked = [_with_field(item, LABEL_SOURCE, name) for item, name in zip(items, sources, strict=True)]
        batch = self._stored.decoder.decode_request(_as_records(marked))
        rows = [row for row in range(len(batch)) if batch.faults[row] is None]
        refused = self._append({row: Incoming(batch.keys[row], _to_store(marked[row])) for row in rows})
        return [
            batch.faults[row] or refused.get(row) or Accepted(batch.ids[row]) for row in range(len(batch))
        ]

    def _sources_of(self, items: list[bytes], named: str | None) -> list[str]:
        """The label source of each record.

        Unless one is named: [event]'s layout, or the only source's for a record without event.label.
        """
        topics = self._stored.config.labels.topics
        if named is not None and named not in topics:
            detail = f"labels.sources has no topic {named!r}{suggestion(named, topics)}"
            raise Refusal(HTTPStatus.NOT_FOUND, "unknown_source", detail)
        if named is not None or len(topics) != 1:
            return [named or OWN_LAYOUT.topic] * len(items)
        blocks, fields = (
            self._stored.decoder.decode(_as_records(items)).blocks,
            self._stored.config.label_fields,
        )
        return [
            topics[0] if all(block.layout.find(name) == ABSENT for name in fields) else OWN_LAYOUT.topic
            for block in blocks
        ]

    def _append(self, records: Mapping[int, Incoming]) -> dict[int, DeadLetter]:
        """Store the records, by row. Gives a dead letter for each that is too large."""
        try:
            too_large = self._inlet.append(list(records.values())) if records else set()
        except TransportError as error:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "not_stored", f"{error}; send it again") from error
        return {row: _too_large(row, records[row]) for index, row in enumerate(records) if index in too_large}


def _too_large(row: int, record: Incoming) -> DeadLetter:
    detail = (
        f"Kafka does not take a record of {len(record.json):,} bytes; shorten it, "
        "or raise the topic's max.message.bytes and kafka.options.max_request_size"
    )
    return DeadLetter("too_large", detail, f"request@{row}", record="")


def _as_records(items: list[bytes]) -> list[Record]:
    return [Record("request", index, item) for index, item in enumerate(items)]


def _bare(item: bytes) -> bytes:
    return item.removeprefix(codecs.BOM_UTF8).strip()


def _to_store(item: bytes) -> bytes:
    """A record as it is written to the stream, which is without its security code."""
    return json_without_codes(_bare(item))


def _with_field(item: bytes, name: str, value: str) -> bytes:
    """An object's JSON with one more field, which overrides an earlier one. Anything else stays as it is."""
    if not (item := _bare(item)).endswith(b"}"):
        return item
    head = item[:-1].rstrip()
    comma = b"" if head.endswith(b"{") else b","
    return head + comma + msgspec.json.encode({name: value})[1:]
