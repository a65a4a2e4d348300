"""What each event adds to the daily totals. The terms and their columns are part of the state format."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamcost.engine.labels.scored import Scored, is_flagged, is_positive
from streamcost.engine.ledger.confusions import Confusions, scales_of
from streamcost.engine.ledger.elsewhere import errors_of
from streamcost.engine.ledger.entries import LEADING, Entries
from streamcost.engine.ledger.estimate import as_seen_live, spreads
from streamcost.engine.ledger.ledger import against_silence, reports_among
from streamcost.events.features import Floats, Indices, Mask

WIDTH = 7
"""How many amounts a term can have."""

DECIDED = 0
"""Counts: events, flagged, blocked elsewhere, blocked although some are let through, and unmeasured."""
BOOKED = 1
"""By tag: spent, the costs of passing and of the leading action, and the outcomes as in `Account`."""
REPORTED = 2
"""The change that reports made to BOOKED, against silence. Late reports are estimated from it."""
SURCHARGES = 3
"""By action: what it would have cost over the leading one, in BOOKED and in REPORTED."""
STAKES = 4
"""By table of costs and true class: the sum of `classes.scale`."""
ELSEWHERE = 5
"""For events blocked elsewhere: our expected savings over passing, and their `errors_of`."""
OVER_PASSING, OVER_LEADING, SPENT, FALSE_POSITIVES, NEGATIVES = range(6, 11)
"""By tag, the errors of these sums: a `spreads`, the variance of sampling as seen and as expected, and that
of the reports."""
CLASS_BITS = 31
"""A part of STAKES has its table's digest above so many bits of its class's key."""

_MEASURES: dict[int, Callable[[Entries], Floats]] = {
    OVER_PASSING: lambda some: some.cost_of_passing - some.spent_by(0),
    OVER_LEADING: lambda some: some.cost_of(LEADING) - some.spent_by(0),
    SPENT: lambda some: some.spent_by(0),
    FALSE_POSITIVES: lambda some: 1.0 * (is_flagged(some.scored) & (some.scored["label"] == 0)),
    NEGATIVES: lambda some: 1.0 * (some.scored["label"] == 0),
}


class Amounts(NamedTuple):
    """Some events' amounts of one term."""

    term: int
    scored: Scored
    parts: Indices | int
    """What the term is divided by, for each event."""
    values: Floats
    """A row for each event."""
    first_column: int = 0


def of_decisions(scored: Scored) -> Iterator[Amounts]:
    blocked = scored["blocked"] & ~scored["unmeasured"]
    counts = (
        np.ones(len(scored)),
        is_flagged(scored),
        scored["blocked_elsewhere"],
        blocked,
        scored["unmeasured"],
    )
    yield Amounts(DECIDED, scored, 0, np.column_stack(counts))


def of_flags(entries: Entries) -> Iterator[Amounts]:
    """The amounts of booked events or tags. They add up to a `Ledger`'s `live` and `reports`."""
    for part in as_seen_live(entries):
        yield from _costs(part, BOOKED)
    seen = entries.take(~entries.scored["blocked"])
    if len(reports := reports_among(seen)):
        for part in as_seen_live(against_silence(reports)):
            yield from _costs(part, REPORTED)
    at_risk = entries.take((entries.scored["let_through_rate"] > 0) & ~entries.scored["unmeasured"])
    sampled = seen.take(abs(seen.weights) > 1)
    for term, measure in _MEASURES.items():
        if len(at_risk):
            yield Amounts(term, at_risk.scored, at_risk.scored["tag"], spreads(at_risk, measure))
        if len(sampled):
            # A sample often lacks the rare large amount, which the model's own variance allows for.
            (if_0, if_1), chances = _by_label(sampled, measure), np.nan_to_num(sampled.scored["probability"])
            squares = measure(sampled) ** 2, (1 - chances) * if_0**2 + chances * if_1**2
            variances = np.column_stack(squares) * _sampling_factors(sampled)
            yield Amounts(term, sampled.scored, sampled.scored["tag"], variances, 4)
        if len(reports):
            if_0, if_1 = _by_label(reports, measure)
            variances = (reports.weights * (if_1 - if_0) ** 2)[:, None]
            yield Amounts(term, reports.scored, reports.scored["tag"], variances, 6)


def of_classes(entries: Entries, confusions: Confusions) -> Iterator[Amounts]:
    """The amounts of booked events with classes. They add up to those of the `confusions`."""
    scored, weights, none = entries.scored, entries.weights[:, None], np.zeros(len(entries))
    spent, scales, factors = confusions.spent_on(scored), scales_of(scored), _sampling_factors(entries)
    yield Amounts(BOOKED, scored, 0, np.column_stack([spent, none, none, *_outcomes(scored)]) * weights)
    parts = scored["table"].astype(np.int64) << CLASS_BITS | scored["label"]
    yield Amounts(STAKES, scored, parts, scales[:, None] * weights)
    yield Amounts(SPENT, scored, 0, spent[:, None] ** 2 * factors, 4)
    # The fixed action is not known yet, so the savings over it vary as much as the table allows.
    widest = float(np.ptp(table.costs)) if (table := confusions.latest_table) else 1.0
    yield Amounts(OVER_LEADING, scored, 0, (widest * scales[:, None]) ** 2 * factors, 4)


def of_estimates(entries: Entries, bounded: Floats) -> Iterator[Amounts]:
    """The amounts of events that another system blocked. Their probabilities come `with_bounds`."""
    (if_0, if_1), weights = _by_label(entries, _MEASURES[OVER_PASSING]), 1 / entries.scored["stub_rate"]
    saved = weights * (if_0 + bounded[:, 0] * (if_1 - if_0))
    errors = errors_of(weights * (if_1 - if_0), bounded)
    yield Amounts(ELSEWHERE, entries.scored, 0, np.column_stack([saved, errors]))


def _costs(entries: Entries, term: int) -> Iterator[Amounts]:
    scored, weights, leading = entries.scored, entries.weights[:, None], entries.cost_of(LEADING)
    columns = [entries.spent_by(0), entries.cost_of_passing, leading, *_outcomes(scored)]
    yield Amounts(term, scored, scored["tag"], np.column_stack(columns) * weights)
    for action in np.unique(entries.options["action"][entries.options["action"] > 0]).tolist():
        surcharges = (entries.cost_of(action) - leading)[:, None] * weights
        yield Amounts(SURCHARGES, scored, action, surcharges, int(term == REPORTED))


def _outcomes(scored: Scored) -> list[Mask]:
    flagged, positive = is_flagged(scored), is_positive(scored)
    return [flag & label for flag in (flagged, ~flagged) for label in (positive, ~positive)]


def _by_label(entries: Entries, measure: Callable[[Entries], Floats]) -> list[Floats]:
    return [measure(entries.supposing(label, entries.weights)) for label in (0, 1)]


def _sampling_factors(entries: Entries) -> Floats:
    """A column of what each event's square adds to a variance, if it stands for others too."""
    return np.asarray(entries.weights * (abs(entries.weights) - 1))[:, None]
