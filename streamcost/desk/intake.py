"""Turns the stream's records into what the desk stores: masked events, and the labels of other sources."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.privacy import HIDDEN, NAMING_KEYS, Privacy
from streamcost.desk.marks import entities_of, id_hash, is_vector, marks_in
from streamcost.desk.questions import CostRow, question_of
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.blocks import Block
from streamcost.events.decoder import Decoder
from streamcost.events.features import Features
from streamcost.events.mail import plain_text
from streamcost.events.records import DESK, EventId, Fields, Record
from streamcost.events.text import READ_CHARACTERS
from streamcost.masking.numbers import SHORTEST_CARD
from streamcost.masking.text import masked

_MOST_ITEMS = 50
"""A longer list is shown only so far."""
_NO_CARD_BELOW = 10 ** (SHORTEST_CARD - 1)


class EventBody(msgspec.Struct, array_like=True):
    """An event as the desk stores it. Its fields are masked."""

    id: EventId
    time: float | None = None
    fields: Fields | None = None
    """None if only the event's prediction has come."""
    costs: list[CostRow] = []
    entities: dict[str, int] = {}
    """What the event is linked by, for each key of the history that it has."""
    can_be_labelled: bool = True
    is_blocked_elsewhere: bool = False


class NewEvent(NamedTuple):
    """An event on its way into the casebook."""

    hash: int
    body: EventBody
    marks: bytes
    source: str
    offset: int


class NewLabel(NamedTuple):
    """A label from another source than the desk, on its way into the casebook."""

    hash: int
    label: Any
    source: str
    is_report: bool


class _FieldDecoder(Decoder):
    """A decoder that leaves out the model's features, which take most of its time."""

    def _features(self, blocks: list[Block], batch: Batch) -> Features:
        return batch.features


class Intake:
    """Decodes records as the daemon does, and masks the events."""

    def __init__(self, config: Config) -> None:
        self._config, self._decoder, self._privacy = config, _FieldDecoder(config), Privacy(config)
        self._question, self._reports = question_of(config), config.labels.report_names
        self._made = set(map(canonical, config.fields))

    def read(self, records: Sequence[Record]) -> tuple[list[NewEvent], list[NewLabel]]:
        if not records:
            return [], []
        batch = self._decoder.decode(records)
        return self._events(batch.where(batch.scorable & ~batch.faults.astype(bool))), self._labels(batch)

    def _labels(self, batch: Batch) -> list[NewLabel]:
        rows, labels = np.flatnonzero(batch.labels > NO_LABEL).tolist(), []
        for row, source in zip(rows, batch.origins(rows), strict=True):
            label = self._question.of_reading(int(batch.labels[row]), batch.label_details[row])
            labels.append(NewLabel(id_hash(_key(batch, row)), label, source, self._is_report(source)))
        return labels

    def _is_report(self, source: str) -> bool:
        return source in self._reports if self._reports else source != DESK.topic

    def _events(self, batch: Batch) -> list[NewEvent]:
        rows_by_block: dict[Block, list[int]] = defaultdict(list)
        for row, block in enumerate(batch.blocks.tolist()):
            rows_by_block[block].append(row)
        contents: dict[int, tuple[Fields, bytes]] = {}
        for block, rows in rows_by_block.items():
            fields, marks = self._fields(block), marks_in(block)
            places = batch.block_rows[rows].tolist()
            contents |= {row: (fields[at], marks[at]) for row, at in zip(rows, places, strict=True)}

        keys = self._config.history.key_fields
        entities = [entities_of(key, batch.key_hashes[:, n], self._config) for n, key in enumerate(keys)]
        times, costs = batch.times.tolist(), self._question.costs_in(batch)
        has_name, is_blocked = (batch.has_id | batch.in_kafka).tolist(), batch.blocked_elsewhere.tolist()
        events = []
        for row, event_id in enumerate(batch.ids.tolist()):
            links = {key: column[row] for key, column in zip(keys, entities, strict=True) if column[row]}
            shown, own_marks = contents[row]
            body = EventBody(event_id, times[row], shown, costs[row], links, has_name[row], is_blocked[row])
            position = batch.sources[row], int(batch.offsets[row])
            events.append(NewEvent(id_hash(_key(batch, row)), body, own_marks, *position))
        return events

    def _fields(self, block: Block) -> list[Fields]:
        """Each record's own and made fields, masked. Those of a list's items are shown in that list."""
        layout = block.layout
        own = len(layout.names) - layout.added
        places = [p for p, name in enumerate(layout.names) if p < own or canonical(name) in self._made]
        places = [place for place in places if place != layout.id]
        names = [masked(layout.names[place]) for place in places]
        columns = [self._shown(block, place) for place in places]
        rows = zip(*columns, strict=True) if columns else [()] * len(block.rows)
        return [dict(zip(names, values, strict=True)) for values in rows]

    def _shown(self, block: Block, place: int) -> list[Any]:
        """A column as it may be shown. It is masked before it is cut: half a card number would pass."""
        name, values, shown = block.layout.names[place], block.values(place), self._privacy.shown
        if name in self._privacy:
            return [HIDDEN] * len(values)
        if namings := _namings(block, name):
            parent = name.rpartition(".")[0]
            pairs = ({"name": n, "value": value} for n, value in zip(namings, values, strict=True))
            return [_cut(shown(parent, pair)["value"]) for pair in pairs]
        if place in block.layout.text:
            return [_cut(shown(name, _without_markup(value))) for value in values]
        kinds = set(map(type, values)) - {NoneType}
        if kinds <= {int, float, bool} and not any(v >= _NO_CARD_BELOW for v in values if v):
            return list(values)
        if kinds == {str}:
            texts = set(values) - {None}
            if self._are_harmless(name, texts):
                return list(values)
            return list(map({text: _cut(shown(name, text)) for text in texts}.get, values))
        if kinds == {list} and all(len(value) <= _MOST_ITEMS for value in values if value):
            items = list(chain.from_iterable(filter(None, values)))
            if set(map(type, items)) == {str} and self._are_harmless(name, set(items)):
                return list(values)
        return [_cut(shown(name, value)) for value in values]

    def _are_harmless(self, name: str, texts: set[str]) -> bool:
        """A quick test that none of a field's strings has to be masked or cut."""
        return max(map(len, texts)) <= READ_CHARACTERS and self._privacy.changes_none(name, texts)


def _key(batch: Batch, row: int) -> str:
    """An event's key. In a file, one without an id is known by its offset, as its prediction is."""
    return str(batch.keys[row] or batch.ids[row])


def _namings(block: Block, name: str) -> Sequence[Any]:
    """For a field such as "item.value", the column beside it that says what each value is."""
    if name.rpartition(".")[2] != "value":
        return ()
    siblings = (name.removesuffix("value") + key for key in NAMING_KEYS)
    return next((block.values(block.layout.find(s)) for s in siblings if s in block.layout.names), ())


def _without_markup(value: object) -> object:
    if isinstance(value, list):
        return list(map(_without_markup, value))
    return plain_text(value) if isinstance(value, str) else value


def _cut(value: object) -> object:
    if isinstance(value, str):
        return value if len(value) <= READ_CHARACTERS else f"{value[:READ_CHARACTERS]}…"
    if not isinstance(value, list) or len(value) <= _MOST_ITEMS:
        return value
    if is_vector(value):
        return f"({len(value):,} numbers)"
    return [*value[:_MOST_ITEMS], f"and {len(value) - _MOST_ITEMS:,} more"]
