"""Guesses `[history]`: the columns that name entities, their roles and pairs, and places."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from streamcost.guess import roles
from streamcost.guess.evidence import SURE_Z, separation
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import TomlSection, listed

# A name's last word, before any such as "id". An owner is the one who acts, and has cards and devices.
_OWNERS = "customer cust client user account acct acc cardholder member kunde"
_ENTITIES = (
    f"{_OWNERS} card cc pan bin merchant terminal device ip email phone iban wallet shop store seller buyer "
    "patient provider counterparty address street"
)
_ROLES = (
    "from to src dst source target orig origin originator dest destination sender receiver recipient payer "
    "payee debtor creditor beneficiary remitter counterparty rater ratee caller callee"
)
_IDENTIFIERS = "id uuid key hash token fingerprint number num no nr name"
_AXIS = re.compile(r"(lat)(?:itude)?|lon(?:gitude)?|lng|long")

# Each key adds some thirty features, and its time.
_MOST_KEYS, _MOST_PAIRS, _MOST_PLACES = 6, 2, 8
# With fewer values, a column is served as well by being a category.
_MIN_NAMED_VALUES, _MIN_SERIAL_VALUES, _MIN_OTHER_VALUES = 10, 100, 200
# A small sample shows fewer values: one for so many rows will do.
_ROWS_PER_SERIAL = 10
_MAX_UNNAMED_DISTINCT = 0.9
# Two columns name the same entities one to one if they have hardly more pairs of values than values.
_MAX_PAIRS_PER_VALUE = 1.02
_MIN_SHARED_VALUES, _MIN_SHARED_SHARE = 5, 0.05
# Numbers that fill this much of their range meet those of another column by chance.
_MIN_DENSE_SHARE = 0.02
# A thing belongs to an owner if at most this share of its events follow another owner's.
_MAX_SHARED_EVENTS = 0.5
_VALUES_TRIED = 100


class HistoryGuess:
    """The guessed `keys` and `places` among some columns, and the section that states them."""

    def __init__(self, columns: Sequence[ColumnProfile], labels: Sequence[int | None]) -> None:
        self.places = list(islice(_places(columns), _MOST_PLACES))
        self.entities = list(filter(_may_name_entities, columns))
        """The columns that name entities, whether they are keys or not."""
        candidates = _without_aliases(self.entities)
        kept = sorted(candidates, key=lambda key: (not _is_named(key), -len(key.counts)))[:_MOST_KEYS]
        self.keys = [key for key in candidates if key in kept]
        self._rivals = [key for key in candidates if key not in kept]
        self._same = _same_entities(self.keys)
        self._pairs = [(group[0], group[1]) for group in self._same]
        owner = next((key for key in self.keys if _entity_word(key) in _OWNERS.split()), None)
        if owner and not any(owner in group for group in self._same):
            self._pairs += _owned(owner, [key for key in self.keys if key is not owner], labels)

    def section(self, amount: str | None) -> TomlSection:
        section = TomlSection("[history]")
        if self.keys:
            keys = [*(key.name for key in self.keys), *_names(self._pairs)]
            others = f". Other candidates: {listed(self._rivals)}" if self._rivals else ""
            section.set("keys", keys, f"guess: what each of these did is remembered{others}")
        if self.keys and amount:
            section.set("values", [amount], "guess: compared with each one's own past")
        if self._same:
            section.set("same", _names(self._same), "guess: the same values come in each of these roles")
        if self.places:
            section.set("places", _names(self.places), "guess: latitudes and longitudes")
        return section


def _names(groups: Sequence[Sequence[ColumnProfile]]) -> list[list[str]]:
    return [[column.name for column in group] for group in groups]


def _without_aliases(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The columns, less those that only rename an earlier one, as an account's e-mail does."""
    keys: list[ColumnProfile] = []
    for column in columns:
        if not any(_is_alias(column, key) for key in keys):
            keys.append(column)
    return keys


def _may_name_entities(column: ColumnProfile) -> bool:
    if column.is_date or column.is_list or not column.counts or (column.is_numeric and not column.is_whole):
        return False
    values = len(column.counts)
    if _is_named(column):
        if column.is_text:
            return _entity_word(column) in ("address", "street")
        return values >= _MIN_NAMED_VALUES or _numbers_a_few_owners(column)
    if column.is_text or column.distinct_share >= _MAX_UNNAMED_DISTINCT:
        return False
    if column.is_numeric or roles.is_named_like_a_code(column):
        # An id names an entity, and so does a long number that recurs. A zip code or a diagnosis does not.
        is_long = not roles.is_named_like_a_code(column) and min(map(len, column.counts)) > len("12345")
        if not (column.name_parts[-1:] == ["id"] or (is_long and roles.is_category(column))):
            return False
    if not _are_serials(column):
        return values >= _MIN_OTHER_VALUES
    return values >= min(max(len(column.values) / _ROWS_PER_SERIAL, _MIN_NAMED_VALUES), _MIN_SERIAL_VALUES)


def _numbers_a_few_owners(column: ColumnProfile) -> bool:
    """Whether a column numbers users or cards, of which a file that is sorted by them shows few."""
    is_a_flag = column.counts.keys() == {"0", "1"} and not column.is_sorted
    words = _telling_words(column)
    return (
        len(words) == 1 and words[0] in f"{_OWNERS} card".split() and _are_serials(column) and not is_a_flag
    )


def _are_serials(column: ColumnProfile) -> bool:
    texts = list(islice(column.counts, _VALUES_TRIED))
    return all(any(map(str.isdigit, text)) and " " not in text for text in texts)


def _is_named(column: ColumnProfile) -> bool:
    words = _telling_words(column)
    if column.is_numeric and roles.names_a_quantity(column):
        return False
    return bool(words) and (_entity_word(column) in _ENTITIES.split() or set(words) <= set(_ROLES.split()))


def _telling_words(column: ColumnProfile) -> list[str]:
    return [part for part in column.name_parts if part not in _IDENTIFIERS.split() and not part.isdigit()]


def _entity_word(column: ColumnProfile) -> str:
    """What kind of thing a name speaks of: "account" in "AccountFrom", and "balance" in "newbalanceDest"."""
    words = [word for word in _telling_words(column) if word not in _ROLES.split()]
    return words[-1] if words else ""


def _is_alias(column: ColumnProfile, key: ColumnProfile) -> bool:
    if column.distinct_share >= _MAX_UNNAMED_DISTINCT or len(column.counts) < _MIN_NAMED_VALUES:
        return False  # Too few values recur to tell.
    fewer, more = sorted([len(column.counts), len(key.counts)])
    if more > _MAX_PAIRS_PER_VALUE * fewer:
        return False
    return len(set(zip(column.texts, key.texts, strict=True))) <= _MAX_PAIRS_PER_VALUE * fewer


def _same_entities(keys: Sequence[ColumnProfile]) -> list[list[ColumnProfile]]:
    """The groups of keys whose values come from one set."""
    groups: list[list[ColumnProfile]] = []
    for key in keys:
        group = next((group for group in groups if any(_share_values(key, each) for each in group)), None)
        if group is None:
            groups.append([key])
        else:
            group.append(key)
    return [group for group in groups if len(group) > 1]


def _share_values(one: ColumnProfile, other: ColumnProfile) -> bool:
    shared = len(one.counts.keys() & other.counts.keys())
    if shared < max(_MIN_SHARED_VALUES, _MIN_SHARED_SHARE * min(len(one.counts), len(other.counts))):
        return False
    if not any(c.is_numeric and len(c.counts) > _MIN_DENSE_SHARE * np.ptp(c.finite) for c in (one, other)):
        return True
    # Customers and terminals may both be numbered from 1, so only the names can tell.
    words = {_entity_word(one), _entity_word(other)}
    is_one_kind = len(words) == 1 or any(words == {"", owner} for owner in _OWNERS.split())
    return is_one_kind and _is_named(one) and _is_named(other)


def _owned(
    owner: ColumnProfile, things: Sequence[ColumnProfile], labels: Sequence[int | None]
) -> list[tuple[ColumnProfile, ColumnProfile]]:
    """The pairs of a thing and its owner whose first meeting tells most about the label."""
    positive, negative = (np.array([label == wanted for label in labels]) for wanted in (1, 0))
    # A few small numbers name a card only together with its owner.
    numbered = [thing for thing in things if len(thing.counts) < _MIN_NAMED_VALUES]
    signals = {}
    for thing in (thing for thing in things if thing not in numbered):
        is_shared, is_new = _meetings(thing, owner)
        if is_shared.mean() <= _MAX_SHARED_EVENTS:
            signals[thing] = max(separation(each, positive, negative).z for each in (is_shared, is_new))
    telling = [thing for thing in sorted(signals, key=lambda t: -signals[t]) if signals[thing] >= SURE_Z]
    return [*((owner, thing) for thing in numbered), *((thing, owner) for thing in telling)][:_MOST_PAIRS]


def _meetings(thing: ColumnProfile, owner: ColumnProfile) -> NDArray[np.float64]:
    """Two rows of 0 or 1: whether each event's thing has had another owner, and is new to a known owner."""
    owners_of: dict[str, set[str]] = defaultdict(set)
    known: set[str] = set()
    facts = []
    for value, who in zip(thing.texts, owner.texts, strict=True):
        owners = owners_of[value] if value and who else {who}
        facts.append((len(owners) > (who in owners), who in known and who not in owners))
        owners.add(who)
        known.add(who)
    return np.array(facts, float).T


def _places(columns: Sequence[ColumnProfile]) -> Iterator[tuple[ColumnProfile, ColumnProfile]]:
    """The pairs of columns in degrees whose names differ only in saying latitude or longitude."""
    axes: dict[tuple[str, ...], dict[bool, ColumnProfile]] = defaultdict(dict)
    for column in columns:
        for word in column.name_parts:
            if (axis := _AXIS.fullmatch(word)) and column.is_numeric:
                is_latitude = bool(axis[1])
                if np.quantile(np.abs(column.finite), 0.95) <= (90 if is_latitude else 180):
                    axes[tuple(part for part in column.name_parts if part != word)][is_latitude] = column
    return ((pair[True], pair[False]) for pair in axes.values() if len(pair) == 2)
