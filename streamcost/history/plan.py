"""What the config asks of the history: the kinds of entity, the half-lives, and what each entity keeps."""

import enum
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamcost.config.names import canonical
from streamcost.config.settings import HistorySettings
from streamcost.config.syntax import Query
from streamcost.events.features import Hashes, key_of, mixed_wide
from streamcost.history.recent import Operand

SECONDS_PER_EVENT = 60.0
"""Where the history goes by counts, its clock moves this far with each event. Part of the state format."""
FOREVER = math.inf
"""The half-life of a plain total."""
AMOUNTS = ("presence", "log", "squared", "size")
"""What a value can add to a sum."""
_TIME = 0


class Role(enum.Enum):
    """How a kind of entity is made from key fields."""

    KEY = "key"
    PAIR = "pair"
    PARTNERS = "partners"
    """The first of a pair, whose events count only as far as their partner is new to it."""
    OTHER = "other role"
    """The first field's value as a key of the second, such as the sender as a receiver. It is only read."""
    REVERSE = "reverse pair"
    """A pair with its two values swapped. It is only read."""


class EntityKind(NamedTuple):
    """A kind of entity, such as cards."""

    role: Role
    fields: tuple[str, ...]

    @property
    def key(self) -> int:
        """The kind's hashed key. Part of the state format."""
        return key_of("\0".join([self.role.value, *map(canonical, self.fields)]))

    def members(self) -> list[tuple[str, int]]:
        """The fields whose hashes make up an entity, each with the key that it is mixed with."""
        first, last = canonical(self.fields[0]), canonical(self.fields[-1])
        if self.role is Role.OTHER:
            return [(first, EntityKind(Role.KEY, (last,)).key)]
        if self.role in (Role.KEY, Role.PARTNERS):
            return [(first, self.key)]
        keys = (EntityKind(role, self.fields).key for role in (Role.PARTNERS, Role.PAIR))
        return list(zip((first, last) if self.role is Role.PAIR else (last, first), keys, strict=True))


class Sum(NamedTuple):
    """One of an entity's exponentially decaying sums. Part of the state format."""

    over: str
    """Which events are summed: all "events", or the "positives" among them that have been reported."""
    of: str
    """What each event adds: "one", or of a value its "presence", its "log", that "squared", or its "size"."""
    value: str
    half_life: float


class Plan:
    """The layout of the history, worked out from `[history]` and from what the rules and baselines ask."""

    def __init__(self, settings: HistorySettings, queries: Sequence[Query] = ()) -> None:
        self.counts_events = settings.spans[0].counts_events
        self.spans = sorted(
            {span * (SECONDS_PER_EVENT if self.counts_events else 1) for span in settings.spans}
        )
        self.values, self.places, self.queries = settings.values, settings.places, queries
        self.operands = list(dict.fromkeys(filter(None, map(Operand.of, queries))))
        self._same = [list(map(canonical, group)) for group in settings.same]
        self._lay_out_kinds(settings)
        self._lay_out_sums()

        self.place_names = ["\0".join(map(canonical, place)) for place in self.places]
        numbers = [*map(canonical, self.values), *(operand.name for operand in self.operands)]
        self.first_place = len(numbers)
        """The column of a sighting's values at which the latitudes and longitudes begin."""
        numbers += [f"{name}\0{axis}" for name in self.place_names for axis in ("north", "east")]
        self.names = (_TIME, *self.kind_keys.tolist(), *map(key_of, numbers))
        """The keys of a sighting's time, entities and values. Part of the state format."""

    def _lay_out_kinds(self, settings: HistorySettings) -> None:
        stated = [kind for key in settings.keys for kind in _kinds_of(key)]
        read = list(_kinds_read(settings, stated))
        # An event reads before it writes, or one from an account to itself would see itself.
        self.kinds = [*read, *stated]
        self.modelled = len(self.kinds)
        """How many of the kinds give the model features. The rest are kept for `same` or for a rule."""
        needed: list[str | tuple[str, ...]] = [kind.fields for kind in read if kind.role is Role.REVERSE]
        needed += [query.key for query in self.queries]
        for kind in itertools.chain.from_iterable(map(_kinds_of, needed)):
            if kind.key not in (known.key for known in self.kinds):
                self.kinds.append(kind)
        self.kind_keys = np.array([kind.key for kind in self.kinds], np.uint32)
        self.is_pair = np.array([kind.role is Role.PAIR for kind in self.kinds], bool)
        self.only_read = len(read)
        """How many of the kinds, from the first, an event looks at without counting in them."""

        asked = (query.key for query in self.queries if query.key not in settings.key_fields)
        self.extra_keys = list(dict.fromkeys(asked))
        """The key fields that only rules and baselines name."""
        fields, members = [*settings.key_fields, *self.extra_keys], [kind.members() for kind in self.kinds]
        self._has_two = np.array([len(each) == 2 for each in members], bool)
        ends = [each[end] for end in (0, -1) for each in members]
        self._member_columns = np.array([fields.index(field) for field, _ in ends], np.int64)
        self._member_keys = np.array([key for _, key in ends], np.uint64)
        for column, kind in enumerate(self.kinds, len(self.kinds)):
            if kind.role is Role.PARTNERS:  # It is missing where the partner is.
                self._member_columns[column] = fields.index(canonical(kind.fields[1]))

    def _lay_out_sums(self) -> None:
        longest, values = self.spans[-1], list(map(canonical, self.values))
        self.sums = [
            Sum(over, "one", "", half_life)
            for over in ("events", "positives")
            for half_life in (*self.spans, FOREVER)
        ]
        for value in values:
            by_span = ("presence", "log", "size") if self._same else ("presence", "log")
            self.sums += [Sum("events", of, value, span) for of in by_span for span in self.spans]
            self.sums.append(Sum("events", "squared", value, longest))
            self.sums += [Sum("positives", of, value, longest) for of in ("presence", "log", "squared")]
        self.is_over_positives = np.array([each.over == "positives" for each in self.sums])
        amounts = [("one", ""), *itertools.product(AMOUNTS, values)]
        self.amount_of_sum = np.array([amounts.index((each.of, each.value)) for each in self.sums])
        """The index of what each sum adds, among: one, and then each of AMOUNTS for each value."""
        self.half_lives = np.array([*self.spans, FOREVER])
        self.half_life_of_sum = self.half_lives.searchsorted([each.half_life for each in self.sums])
        groups = [each[:3] for each in self.sums]
        self._columns = {g: slice(groups.index(g), groups.index(g) + groups.count(g)) for g in groups}

    def columns(self, over: str, of: str, value: str = "") -> slice:
        """The columns of the sums with this description, from the shortest half-life to the longest."""
        return self._columns[over, of, value and canonical(value)]

    def roles_of(self, field: str) -> list[int]:
        """The kinds that stand for a key field's value: first its own, then those in its other roles."""
        own = [n for n, kind in enumerate(self.kinds) if canonical(kind.fields[0]) == canonical(field)]
        return [n for role in (Role.KEY, Role.OTHER) for n in own if self.kinds[n].role is role]

    def hashes_of(self, field: str, key_hash: int) -> Hashes:
        """The hashes that stand for one value of a key field: in each role, and as a member of pairs."""
        fields = next((group for group in self._same if canonical(field) in group), [canonical(field)])
        keys = sorted({key for kind in self.kinds for name, key in kind.members() if name in fields})
        return mixed_wide(np.full(len(keys), key_hash, np.uint64), np.array(keys, np.uint64))

    def entities(self, key_hashes: Hashes) -> Hashes:
        """The events' entities, from the hashes of their key fields: a column for each kind, 0 if missing.

        A pair is the XOR of a hash of each member, so that `forget` can find it by either. That of the first
        is the entity of its partners, in the next column.
        """
        count, members = len(self.kinds), key_hashes.take(self._member_columns, axis=1)
        hashes, is_known = mixed_wide(members, self._member_keys), members != 0
        entities = hashes[:, :count] ^ hashes[:, count:] * self._has_two
        return np.asarray(entities * (is_known[:, :count] & is_known[:, count:]))


def _kinds_of(key: str | tuple[str, ...]) -> list[EntityKind]:
    if isinstance(key, str):
        return [EntityKind(Role.KEY, (key,))]
    return [EntityKind(Role.PAIR, key), EntityKind(Role.PARTNERS, key)]


def _kinds_read(settings: HistorySettings, stated: list[EntityKind]) -> Iterator[EntityKind]:
    """The kinds that `history.same` adds."""
    keys = {kind.key for kind in stated}
    for group in settings.same:
        yield from (EntityKind(Role.OTHER, roles) for roles in itertools.permutations(group, 2))
        for pair in itertools.combinations(group, 2):
            is_stated_backwards = EntityKind(Role.PAIR, pair[::-1]).key in keys
            is_stated = EntityKind(Role.PAIR, pair).key in keys
            yield EntityKind(Role.REVERSE, pair[::-1] if is_stated_backwards and not is_stated else pair)
