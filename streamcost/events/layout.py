"""Layouts: the role of each field, worked out once for all records that have the same fields."""

import enum
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS, LabelSource
from streamcost.events.derived import remainder_keys, summary_keys
from streamcost.events.features import key_of
from streamcost.events.kafka_parts import TIMESTAMP
from streamcost.events.records import DESK, FILE, FOLDER, WITHDRAWN
from streamcost.masking.names import Hint, hint_of

ABSENT = -1
"""The place of a field that the record does not have. A place is an index into its fields."""
_LONGEST_PATH = 512
"""Only so much of a nested name is searched for the objects that hold it."""
_CACHED_BYTES = 1_000_000
_LAYOUT_BYTES, _FIELD_BYTES = 100, 20
"""Rough weights by which the cache of layouts is bounded, beside the lengths of the names."""


class RecordKind(enum.IntEnum):
    """Whether a record is readable, unreadable or skipped. Only a readable record's fields have roles."""

    READABLE = enum.auto()
    UNREADABLE = enum.auto()
    SKIPPED = enum.auto()


class FeatureField(NamedTuple):
    """What extraction needs to know of a field."""

    key: int
    hint: Hint
    is_history_key: bool


class Roles:
    """The roles that the config gives to fields, such as text, category or date, by canonical name."""

    def __init__(self, config: Config) -> None:
        event = self.event = config.event
        lineage = Lineage(config)
        self.text = frozenset(map(canonical, event.text))
        self.categories = frozenset(map(canonical, event.categories))
        self.dates = frozenset(map(canonical, event.dates))
        self.history_keys = frozenset(config.history.key_fields)
        self.tag_labels = config.label_fields[1:]
        self.baselines = [baseline.field for baseline in config.baselines.values()]
        made_codes = (name for name in lineage.formulas if hint_of(name) is Hint.CODE)
        self._code_inputs = lineage.with_inputs(made_codes) & lineage.superseded()
        self._chosen = None if event.features is None else frozenset(map(canonical, event.features))
        late = lineage.known_only_with_the_label()
        self._never = late | {*map(canonical, event.ignore), *self.baselines}
        times = [event.time_name, *event.time_fields]
        times += [source.time_name for source in config.labels.sources if len(source.time_fields) > 1]
        id_and_time = lineage.with_inputs(map(canonical, [event.id, *times]))
        self._only_by_name = lineage.leak_prone_fields()
        self._only_if_chosen = id_and_time | lineage.superseded() | {*DEFAULT_COST_FIELDS}
        if event.blocked:  # The model could never learn what the value means that marks a blocked event.
            self._only_if_chosen |= event.blocked.fields - event.blocked.quantities
        of_a_label = id_and_time | late
        self.may_be_in_a_label = {
            name
            for name in lineage.formulas
            if all(
                f in of_a_label or f[0] == "@" for f in lineage.with_inputs([name]) - lineage.formulas.keys()
            )
        }
        """The made fields that need nothing but what a bare label has too."""

    def holds_codes(self, name: str) -> bool:
        """Whether a field is named like a card's security code, or `[fields]` renames it to such a name."""
        return hint_of(name) is Hint.CODE or canonical(name) in self._code_inputs

    def has_item_fields(self, name: str) -> bool:
        """Whether the objects in a field's list give fields of their own, such as "basket.sku"."""
        if any(chosen.startswith(f"{name}.") for chosen in self._chosen or ()):
            return True
        return name not in self.text and self.is_feature(name)

    def is_feature(self, name: str, *, is_kafka_part: bool = False) -> bool:
        """Whether the model may use a field. Naming an object, such as "card", names every field in it."""
        path = {name, *(name[:end] for end, character in enumerate(name[:_LONGEST_PATH]) if character == ".")}
        if not path.isdisjoint(self._never):
            return False
        if name in self.text or name in self.categories or name in self.dates:
            return True
        if self._chosen is None:
            return not (is_kafka_part or name in self._only_if_chosen or name in self._only_by_name)
        return name in self._chosen if name in self._only_by_name else bool(path & self._chosen)


class Layout:
    """The places of the id, the time, the label and each feature among a record's fields, or ABSENT."""

    def __init__(
        self, names: Sequence[str], roles: Roles, source: LabelSource | None, added: int, kind: RecordKind
    ) -> None:
        """The last `added` names are not the record's own, but Kafka's parts, items' fields or made ones."""
        self.names, self.source, self.added = names, source, added
        self.is_skipped, self.is_readable = kind is RecordKind.SKIPPED, kind is RecordKind.READABLE
        canonicals = list(map(canonical, names))
        self.places = {known: place for place, known in enumerate(canonicals)}
        """Each field's place, by its canonical name."""
        event = roles.event
        label = (source and source.label) or event.label
        self.id = self._place_of_role((source and source.id) or event.id)
        self.time = self._place_of_role((source and source.time_name) or event.time_name)
        self.label = self._place_of_role(label)
        self.tag_labels = list(map(self._place_of_role, roles.tag_labels))
        """The places of the tags' own fields."""
        self.has_label = any(place != ABSENT for place in (self.label, *self.tag_labels))
        self.takes_back = source == DESK and WITHDRAWN in names
        """Whether its records take the desk's verdicts back."""
        self.label_time = self._place_of_role(event.label_time)
        own = len(names) - added
        self.has_kafka_time = self.time >= own and canonicals[self.time] == TIMESTAMP
        self.baselines = [self.places.get(name, ABSENT) for name in roles.baselines]
        prefix = f"{canonical(label)}."
        inside = (name for name, known in zip(names, canonicals, strict=True) if known.startswith(prefix))
        self.label_part = next(inside, None) if self.label == ABSENT else None
        """A field inside the label, where that is an object."""

        self.codes = [place for place, name in enumerate(names) if roles.holds_codes(name)]
        """The fields whose values may be security codes."""

        self.plain: list[int] = []
        """Features that the config does not declare, so that each value says whether it is a number."""
        self.categories: list[int] = []
        self.text: list[int] = []
        self.keys: dict[int, int] = {}
        """The key of the feature at each place."""
        # Sorted, so that the order of the fields changes not even the rounding.
        # Fields such as "a" and "A" side by side are different features.
        uses = Counter(canonicals)
        for known, name, place in sorted(zip(canonicals, names, itertools.count(), strict=False)):
            is_kafka_part = (place >= own and known.startswith("@")) or known in (FILE, FOLDER)
            if source is None and self.is_readable and roles.is_feature(known, is_kafka_part=is_kafka_part):
                self.keys[place] = key_of(known if uses[known] == 1 else name)
                declared = self.categories if known in roles.categories else self.plain
                (self.text if known in roles.text else declared).append(place)
        self.dates = {place for place in self.plain if canonicals[place] in roles.dates}
        """The places among `plain` that the config declares to be dates."""
        self.fields = {
            place: FeatureField(key, hint_of(names[place]), canonicals[place] in roles.history_keys)
            for place, key in self.keys.items()
        }
        keys = np.array(list(self.keys.values()), np.uint32)
        subjects = np.column_stack([summary_keys(keys), remainder_keys(keys), keys]).tolist()
        self.place_of = {key: place for place, own in zip(self.keys, subjects, strict=True) for key in own}
        """A field's place, by its key or by that of a feature derived from it."""
        self.with_items = [p for p in range(own) if source is None and roles.has_item_fields(canonicals[p])]
        """The fields whose objects, if they hold any, give fields of their own."""
        # A bare label has a key and a time too, so what comes from those does not make it an event.
        self.has_features = any(
            place < own
            or not self.has_label
            or not (canonicals[place].startswith("@") or canonicals[place] in roles.may_be_in_a_label)
            for place in self.keys
        )
        self.plain_keys = np.array([self.keys[place] for place in self.plain], np.uint32).tobytes()

    def find(self, name: str) -> int:
        return self.names.index(name) if name in self.names else self.places.get(canonical(name), ABSENT)

    def _place_of_role(self, name: str | None) -> int:
        return self.find(name) if name and self.is_readable else ABSENT


class Layouts:
    """A cache of layouts, bounded in size."""

    def __init__(self, config: Config) -> None:
        self._roles = Roles(config)
        self._layouts: dict[object, Layout] = {}
        self._cached_bytes = 0

    def of(
        self,
        names: Sequence[str],
        source: LabelSource | None,
        added: int = 0,
        kind: RecordKind = RecordKind.READABLE,
    ) -> Layout:
        if (layout := self._layouts.get(signature := (source, added, kind, *names))) is None:
            if self._cached_bytes > _CACHED_BYTES:
                self._layouts, self._cached_bytes = {}, 0
            self._cached_bytes += _LAYOUT_BYTES + _FIELD_BYTES * len(names) + sum(map(len, names))
            layout = self._layouts[signature] = Layout(names, self._roles, source, added, kind)
        return layout

    def extended(self, layout: Layout, names: Sequence[str]) -> Layout:
        return self.of([*layout.names, *names], layout.source, layout.added + len(names))

    def skipped(self, names: Sequence[str], source: LabelSource | None) -> Layout:
        return self.of(names, source, kind=RecordKind.SKIPPED)

    def unreadable(self) -> Layout:
        return self.of([], None, kind=RecordKind.UNREADABLE)
