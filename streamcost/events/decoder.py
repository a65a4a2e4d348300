"""From a record to an event, a label, or the reason why it is neither."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import cast

from msgspec import Struct
from msgspec.structs import astuple

from streamcost.config import Config
from streamcost.config.names import suggestion
from streamcost.config.settings import LabelSource
from streamcost.events.costs import CostRules, Costs
from streamcost.events.layout import ABSENT, Layout, Roles
from streamcost.events.parse import BadRecord, parse
from streamcost.events.records import EventId, Fields, Record
from streamcost.events.scalars import spelled_out
from streamcost.events.template import Template, Values, template
from streamcost.events.times import read_time
from streamcost.events.values import LabelWords

_LONGEST_ID = 1_024
_RUN_FOR_A_TEMPLATE = 16
_CACHED_NAME_CHARACTERS = 1_000_000


class Message(Struct, gc=False):
    """A decoded record. With both features and a label, what it is depends on whether its id is waiting."""

    record: Record
    layout: Layout
    numbers: bytes | None
    """Its plain values as doubles, if all of them are numbers."""
    kept: Values | None
    """None where they are seldom needed: holding a step's values costs more than decoding a few again."""
    id: EventId | None
    """As it was given; None when the record has none."""
    key: str
    """The id as text, the same for 7 and "7"."""
    time: float | None
    label: int | None
    costs: Costs | BadRecord | None
    """None when the record has no features; the fault, when it cannot be an event for its costs."""
    count: int
    """How many records came before it in the whole stream."""

    @property
    def values(self) -> Values:
        return self.kept or astuple(cast("Template", self.layout.template)(self.record.value))

    @property
    def fields(self) -> Fields:
        return dict(zip(self.layout.names, self.values, strict=False))


class Decoder:
    def __init__(self, config: Config) -> None:
        self.costs = CostRules(config)
        self._config = config
        self._roles = Roles(config, self.costs.outcome_fields)
        self._words = LabelWords(config.event.positive, config.event.negative)
        self._layouts: dict[object, Layout] = {}
        self._cached_characters = 0
        self._latest, self._run = Layout([], self._roles, None), 0
        self._templated = self._latest

    def decode(self, record: Record, count: int) -> Message:
        """Raises BadRecord."""
        source = record.labels
        templated = self._read_by_template(record)
        values, layout = (templated, self._templated) if templated else self._read(record)

        event_id = values[layout.id]
        key = str(event_id) if type(event_id) is int else _key(event_id)
        if not key:
            event_id, key = None, record.alias
        place = layout.label
        try:
            label = self._words.read(values[place] if not source or source.value is None else source.value)
            place = layout.time
            time = read_time(values[place], self._config.event.time_format)
        except ValueError as error:
            name = "labels.sources.value" if place == ABSENT else layout.names[place]
            raise BadRecord(
                "bad_label" if place == layout.label else "bad_time", f"{name!r}: {error}"
            ) from None
        if label is None and layout.label_part:
            detail = f"the label is an object; name a field in it, such as {layout.label_part!r}"
            raise BadRecord("bad_label", detail)

        costs: Costs | BadRecord | None = None
        if layout.keys:
            try:
                if layout.text:
                    self._check_text(values, layout)
                costs = self.costs.at_scoring(values, layout.places)
            except BadRecord as fault:
                if label is None:
                    raise
                costs = fault
        elif label is None or not key:
            raise self._neither(layout, source, label)
        try:
            numbers = layout.pack(*layout.plain_values(values))
        except struct.error:
            numbers = None
        kept = None if templated and numbers and layout.only_numbers else values
        return Message(
            record, layout, numbers, kept, event_id, key or _own_key(record, count),
            record.timestamp if time is None else time, label, costs, count,
        )  # fmt: skip

    def decode_event(self, record: Record, count: int) -> Message:
        """For a record that must be an event, whether or not it has a label."""
        message = self.decode(record, count)
        if isinstance(message.costs, BadRecord):
            raise message.costs
        if message.costs is None:
            raise BadRecord("no_features", "this is a label; only an event can be scored")
        return message

    def baselines(self, message: Message, warn: Callable[[str], None]) -> list[float]:
        """Whether each baseline flagged the event. One that says nothing readable did not."""
        flags = []
        for (name, field), place in zip(
            self._config.baselines.items(), message.layout.baselines, strict=True
        ):
            try:
                flags.append(self._words.read(message.values[place]) or 0.0)
            except ValueError:
                flags.append(0.0)
                warn(f"baselines.{name}: {field!r} holds values other than yes and no; they count as no")
            if place == ABSENT:
                warn(f"baselines.{name}: some events have no field {field!r}; they count as not flagged")
        return flags

    def _read_by_template(self, record: Record) -> Values | None:
        """Most records have the same fields as many before them. Either way gives the same result."""
        content, layout = record.value, self._templated
        fits = type(content) is bytes and len(content) <= self._config.limits.record_bytes
        try:
            if fits and layout.template and record.labels is layout.source:
                return astuple(layout.template(content))
        except ValueError:
            pass
        return None

    def _read(self, record: Record) -> tuple[Values, Layout]:
        content, source = record.value, record.labels
        fields = parse(content, self._config.limits)
        if (names := list(fields)) != self._latest.names or source is not self._latest.source:
            self._latest, self._run = self._layout(names, source), 0
        self._run += 1
        layout = self._latest
        if self._run == _RUN_FOR_A_TEMPLATE and type(content) is bytes:
            layout.template = layout.template or template(names, content)
            self._templated = layout if layout.template else self._templated
        return (*fields.values(), None), layout

    def _layout(self, names: list[str], source: LabelSource | None) -> Layout:
        if (layout := self._layouts.get(signature := (source, *names))) is None:
            if self._cached_characters > _CACHED_NAME_CHARACTERS:
                self._layouts, self._cached_characters = {}, 0
            self._cached_characters += sum(map(len, names)) + 20 * len(names) + 100
            layout = self._layouts[signature] = Layout(names, self._roles, source)
        return layout

    def _check_text(self, values: Values, layout: Layout) -> None:
        for place in layout.text:
            if isinstance(text := values[place], str) and len(text) > self._config.limits.text_characters:
                raise BadRecord("too_large", f"{layout.names[place]!r} is longer than limits.text_characters")

    def _neither(self, layout: Layout, source: LabelSource | None, label: int | None) -> BadRecord:
        event, names = self._config.event, layout.names[:200]
        if label is not None:
            wanted = (source and source.id) or event.id
            if source is None and event.features:
                return BadRecord("no_features", _lacks(event.features[0], names))
            return BadRecord("bad_id", f"a label needs its event's id: {_lacks(wanted, names)}")
        if source:
            return BadRecord("bad_label", f"a label is needed: {_lacks(source.label or event.label, names)}")
        hint = f": {_lacks(event.features[0], names)}" if event.features else ""
        return BadRecord("no_features", f"the record has neither features nor a label{hint}")


def _lacks(name: str, names: Sequence[str]) -> str:
    return f"{name!r} is blank" if name in names else f"there is no field {name!r}{suggestion(name, names)}"


def _own_key(record: Record, count: int) -> str:
    """A Kafka position can be named by a label. A row number would clash with real ids, and cannot."""
    return record.position if record.in_kafka else f"\1{count:012d}"


def _key(event_id: object) -> str:
    if isinstance(event_id, bool | list) or (isinstance(event_id, float) and math.isinf(event_id)):
        raise BadRecord("bad_id", "an id must be a string or a number")
    key = event_id.strip() if isinstance(event_id, str) else spelled_out(event_id)
    if len(key) > _LONGEST_ID:
        raise BadRecord("bad_id", f"the id is longer than {_LONGEST_ID} characters")
    return key
