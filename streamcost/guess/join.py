"""Finds the column by which labels name their events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamcost.guess import roles
from streamcost.guess.amounts import is_named_like_an_amount
from streamcost.guess.profile import ColumnProfile

# The words of a label's column that is the label's own number.
_OWN_WORDS = "dispute chargeback case report alert ticket label row"
# An export may repeat a few events, and a payment may be reported more than once.
_MIN_EVENT_DISTINCT = 0.95
_MIN_FILLED = 0.9


@dataclass(frozen=True)
class JoinKeys:
    """A column of the events and a column of the labels that hold the same ids."""

    event_key: ColumnProfile
    label_key: ColumnProfile
    matches: int
    """How many of the labels' distinct keys are an event's."""

    @property
    def matched_share(self) -> float:
        return self.matches / len(self.label_key.counts)


def find_join(
    events: Sequence[ColumnProfile],
    labels: Sequence[ColumnProfile],
    is_plausible: Callable[[JoinKeys], bool] = lambda _: True,
) -> JoinKeys | None:
    """The columns that share most values. Small numbers match by chance, so there the names decide."""
    event_keys = [c for c in events if _may_be_a_key(c) and c.distinct_share > _MIN_EVENT_DISTINCT]
    joins = [
        JoinKeys(event_key, label_key, len(event_key.counts.keys() & label_key.counts.keys()))
        for label_key in filter(_may_be_a_key, labels)
        for event_key in event_keys
    ]
    event_id = roles.guess_id(events)
    return min(
        (join for join in joins if join.matches and is_plausible(join)),
        key=lambda join: (_doubt(join), -join.matches, join.event_key is not event_id),
        default=None,
    )


def looks_like_a_key(column: ColumnProfile) -> bool:
    if roles.names_a_party(column):
        return False
    if column.is_numeric:
        is_named = roles.names_an_id(column) or roles.names_an_event(column)
        return is_named and column.is_whole and not is_named_like_an_amount(column)
    return not column.is_date and not column.is_text


def _may_be_a_key(column: ColumnProfile) -> bool:
    return column.filled_share >= _MIN_FILLED and looks_like_a_key(column)


def _doubt(join: JoinKeys) -> int:
    key = join.label_key
    if not key.is_numeric or roles.names_an_event(key):
        return 0
    counts_rows = max(key.finite) - min(key.finite) < len(key.counts)
    return 1 + counts_rows + (not set(key.name_parts).isdisjoint(_OWN_WORDS.split()))
