"""Layouts: the role of each field, worked out once for all records that have the same fields."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS, LabelSource
from streamcost.events.derived import remainder_keys
from streamcost.events.features import key_of

ABSENT = -1
"""The place of a field that the record does not have. A place is an index into its fields."""
_LONGEST_PATH = 512
"""Only so much of a nested name is searched for the objects that hold it."""


class Roles:
    """The config's field names, in canonical spelling."""

    def __init__(self, config: Config, outcome: frozenset[str]) -> None:
        event = self.event = config.event
        self.text = frozenset(map(canonical, event.text))
        self.categories = frozenset(map(canonical, event.categories))
        self.dates = frozenset(map(canonical, event.dates))
        self.baselines = [baseline.field for baseline in config.baselines.values()]
        self._chosen = None if event.features is None else frozenset(map(canonical, event.features))
        own = (event.label, event.label_time, *event.ignore)
        self._never = {canonical(name) for name in own if name} | outcome | set(self.baselines)
        self._only_if_chosen = {canonical(event.id), canonical(event.time), *DEFAULT_COST_FIELDS}

    def is_feature(self, name: str) -> bool:
        """Naming an object, such as "card", names every field in it."""
        path = {name, *(name[:end] for end, character in enumerate(name[:_LONGEST_PATH]) if character == ".")}
        if not path.isdisjoint(self._never):
            return False
        if name in self.text or name in self.categories or name in self.dates:
            return True
        return name not in self._only_if_chosen if self._chosen is None else bool(path & self._chosen)


class Layout:
    """Where the id, the time, the label and each feature are among a record's fields, or ABSENT."""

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
        """Features that the config does not declare, so that each value says whether it is a number."""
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
        self.dates = {place for place in self.plain if canonicals[place] in roles.dates}
        """Those among `plain` that the config declares to be dates."""
        remainders = remainder_keys(np.array(list(self.keys.values()), np.uint32)).tolist()
        self.place_of = dict(zip([*remainders, *self.keys.values()], [*self.keys] * 2, strict=True))
        """By the key of a field, or of a number that is derived from it."""
        self.has_features = bool(self.keys)
        self.plain_keys = np.array([self.keys[place] for place in self.plain], np.uint32).tobytes()

    def _find(self, name: str) -> int:
        return self.names.index(name) if name in self.names else self.places.get(canonical(name), ABSENT)
