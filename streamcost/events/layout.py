"""The role of each field, worked out once for all records that have the same fields."""

import itertools
import operator
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.settings import LabelSource
from streamcost.events.costs import DEFAULT_FIELDS
from streamcost.events.features import key_of
from streamcost.events.template import Template

ABSENT = -1


class Roles:
    """The config's field names, in canonical spelling."""

    def __init__(self, config: Config, outcome: frozenset[str]) -> None:
        event = self.event = config.event
        self.text = frozenset(map(canonical, event.text))
        self.categories = frozenset(map(canonical, event.categories))
        self.baselines = [canonical(name) for name in config.baselines.values()]
        self.outcome = outcome
        self._chosen = None if event.features is None else frozenset(map(canonical, event.features))
        own = (event.label, event.label_time, *event.ignore)
        self._never = {canonical(name) for name in own if name} | outcome | set(self.baselines)
        self._only_if_chosen = {canonical(event.id), canonical(event.time), *DEFAULT_FIELDS}

    def is_feature(self, name: str) -> bool:
        """Naming an object, such as "card", names every field in it."""
        path = {name, *(name[:end] for end, character in enumerate(name[:512]) if character == ".")}
        if not path.isdisjoint(self._never):
            return False
        if name in self.text or name in self.categories:
            return True
        return name not in self._only_if_chosen if self._chosen is None else bool(path & self._chosen)


class Layout:
    """The place of each thing among a record's values. What it lacks is at ABSENT, where there is a None."""

    def __init__(self, names: Sequence[str], roles: Roles, source: LabelSource | None) -> None:
        self.names, self.source = names, source
        canonicals = list(map(canonical, names))
        self.places = {known: place for place, known in enumerate(canonicals)}
        """By canonical name."""
        event = roles.event
        label = (source and source.label) or event.label
        self.id = self._find((source and source.id) or event.id)
        self.time = self._find((source and source.time) or event.time)
        self.label = self._find(label)
        self.label_time = self._find(event.label_time) if event.label_time else ABSENT
        self.baselines = [self.places.get(name, ABSENT) for name in roles.baselines]
        prefix = f"{canonical(label)}."
        inside = (name for name, known in zip(names, canonicals, strict=True) if known.startswith(prefix))
        self.label_part = next(inside, None) if self.label == ABSENT else None
        """A field inside the label, where that is an object."""

        self.plain: list[int] = []
        """Features whose kind is told by each value."""
        self.categories: list[int] = []
        self.text: list[int] = []
        self.keys: dict[int, int] = {}
        """The key of the feature at each place."""
        # Sorted, so that the order of the fields changes not even the rounding.
        # Fields such as "a" and "A" side by side are different features.
        uses = Counter(canonicals)
        for known, name, place in sorted(zip(canonicals, names, itertools.count(), strict=False)):
            if source is None and roles.is_feature(known):
                self.keys[place] = key_of(known if uses[known] == 1 else name)
                declared = self.categories if known in roles.categories else self.plain
                (self.text if known in roles.text else declared).append(place)
        self.place_of = {key: place for place, key in self.keys.items()}
        self.plain_values = _getter(self.plain)
        self.plain_keys = np.array([self.keys[place] for place in self.plain], np.uint32).tobytes()
        self.pack = struct.Struct(f"{len(self.plain)}d").pack
        """Of the plain values. Raises struct.error unless all are numbers."""
        self.only_numbers = not (self.categories or self.text or self.baselines or roles.outcome)
        """Whether the plain values are all that is needed of an event that is let pass."""
        self.template: Template | None = None

    def _find(self, name: str) -> int:
        return self.names.index(name) if name in self.names else self.places.get(canonical(name), ABSENT)


def _getter(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return lambda values: [values[place] for place in places]
