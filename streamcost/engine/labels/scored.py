"""The row that records how an event was scored, and what has become of its label since."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.config.classes import FIRST_CLASS
from streamcost.config.settings import MAX_SPLITS, VOTERS
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Features, Mask
from streamcost.model.rows import converted

SCORED = np.dtype(
    [
        ("sizes", "<u4", len(Features._fields)),  # In bytes, of the bags of features that are stored with it.
        ("latest_record", "<u8"),  # The sequence number of the event, or of its label once that has come.
        ("offset", "<u8"),  # Of the event in its source.
        ("time", "<f8"),  # NaN if it has none.
        ("cost_matrix", "<f8", (2, 2)),  # See events/costs.py.
        ("class_importances", "<f8", 2),
        ("votes", "<f8", len(VOTERS)),
        ("surge", "<f8"),
        ("version", "<u8"),  # Of the model that scored it.
        ("probability", "<f8"),  # NaN if the model was not ready.
        ("saving", "<f8"),
        ("policies", "<u8"),  # A bit for each of the ledger's policies that decided on it,
        ("flags", "<u8"),  # and for each that flagged it. The lowest is our own decision.
        ("audit", "?"),
        ("audit_rate", "<f8"),  # In force when it was scored; 0 for none.
        ("came_labelled", "?"),
        ("label", "<i4"),  # See events/labels.py.
        ("reversals", "u1"),  # Of its label.
        ("booked_weight", "<f8"),  # How many events it stands for in the ledger; 0 until it is booked.
        ("cohort", "i1"),  # See cohorts.py.
        ("trace_size", "<u4"),
        ("reports", "u1"),  # How often the history has taken its report in or out; see `has_report`.
        ("action", "u1"),  # The ledger's number of the action that it got, or would have if not let through.
        ("options", "u1"),  # How many rows of dtype OPTION are stored with it.
        ("rule", "<u2"),  # The ledger's number of the rule that decided; 0 for none.
        ("decided_by", "u1"),
        ("config", "<u8"),  # The digest of the config that decided.
        ("blocked", "?"),
        ("let_through", "?"),
        ("let_through_rate", "<f8"),  # The chance that it had of that; 0 unless its action blocks.
        ("modelled", "?"),  # Whether the model's expectation of it is booked; see estimate.py.
        ("unmeasured", "?"),  # Whether a live ledger has to leave it out, since too little was let through.
        ("heard", "<f8"),  # The stream time at which its label came,
        ("origin", "<u4"),  # and the key of the name of that label's source, or NO_SOURCE.
        ("earlier_label", "<i4"),  # The same of the label before that, which an undo falls back on.
        ("earlier_heard", "<f8"),
        ("earlier_origin", "<u4"),
        ("threshold", "<f4"),  # Of the recall target or the budget that had a say; else NaN.
        ("reasons_size", "<u4"),
        ("rebuilt", "?"),  # Whether it was scored again after its prediction had gone out.
        ("blocked_elsewhere", "?"),  # By `event.blocked`.
        ("queue", "i1"),  # Where it waits to be learned: its cohort, a queue of reports, or NO_COHORT.
        ("verdict", "<i4"),  # The latest verdict, even if a report outranks it,
        ("verdict_heard", "<f8"),  # with its time
        ("verdict_origin", "<u4"),  # and its source.
        ("room", "u1"),  # WHOLE, SAMPLED or STUB; see room.py.
        ("sample_rate", "<f4"),  # The share of events that kept their features when it did,
        ("stub_rate", "<f4"),  # and its own chance of staying at all.
        ("books", "u1"),  # LIVE or BACKTEST; 0 from a release that did not keep those apart.
        ("gains", "<f4", (2, 2)),  # By label, what our action and the leading one save over passing.
        ("period", "<i2"),  # See outlook.py.
        ("ask", "?"),  # Whether its label was asked for.
        ("ordinal", "<u8"),  # How many events came before it.
        ("tags", "u1"),  # How many more rows are stored with it, one for each tag,
        ("tag", "<u4"),  # and in those, the tag's key.
        ("likeliest", "<i4"),  # With classes: the key of the likeliest,
        ("chosen", "<i4"),  # that of the action,
        ("table", "<u4"),  # and the digest of the table of costs; 0 for none.
        ("has_day", "?"),  # Whether it is in the daily totals; see ledger/days.py.
        ("segments", "<u4", MAX_SPLITS),  # The key of its value of each of `ledger.by`, or 0.
    ]
)
"""How one event was scored, and what has become of it since. The names are part of the state format."""
COHORTS = 16
"""The number of cohorts. Queues from this number up hold reports. Part of the state format."""
NO_COHORT = -1
"""The cohort of an event that is learned when it is booked. Part of the state format."""
WHOLE, SAMPLED, STUB = range(3)
"""How much of an event is kept. Part of the state format."""
LIVE, BACKTEST = 1, 2
"""The books that an event belongs in. Part of the state format."""
NO_PERIOD = -1
NO_SOURCE = 0
"""The origin of silence, and of a label that format 1 stored. Part of the state format."""
RENAMED = {"weight": "booked_weight"}
"""The fields that earlier releases stored under another name."""
ABSENT = {
    "votes": np.nan,
    "cohort": NO_COHORT,
    "action": 1,
    "threshold": np.nan,
    "earlier_label": NO_LABEL,
    "verdict": NO_LABEL,
    "sample_rate": 1,
    "stub_rate": 1,
    "period": NO_PERIOD,
}
"""The defaults of the fields that an earlier release's rows lack."""
Scored = NDArray[Any]
"""Rows of dtype SCORED. `compress` and `take` copy such rows several times as fast as indexing does."""

OPTION = np.dtype([("action", "u1"), ("if_negative", "<f8"), ("if_positive", "<f8"), ("policies", "<u8")])
"""One of `[actions]` for one event: its number, its costs, and who chose it. Part of the state format.

A single flag needs none, since the cost matrix and `flags` say the same.
"""
Options = NDArray[Any]
"""A row of OPTION for each event, padded with zeros."""

_COSTS_OF_FORMAT_2 = [[3, 0], [1, 2]]
"""Where earlier releases kept each cell of the cost matrix, in a field named "costs"."""


def upgraded_rows(rows: NDArray[Any]) -> Scored:
    """Rows of an earlier release, whose fields have been RENAMED, in today's format."""
    new = converted(rows, SCORED, ABSENT)
    if "costs" in (rows.dtype.names or ()):
        new["cost_matrix"] = rows["costs"][:, _COSTS_OF_FORMAT_2]
    if "ordinal" not in (rows.dtype.names or ()):
        new["ordinal"] = new["latest_record"]
    if "queue" not in (rows.dtype.names or ()):
        new["queue"] = np.where(new["label"] == 1, NO_COHORT, new["cohort"])
    return new


def copied(scored: Scored) -> Scored:
    """The same as `copy`, which goes field by field and takes ten times as long."""
    return scored.take(np.arange(len(scored)))


def is_flagged(scored: Scored) -> Mask:
    return np.asarray(scored["flags"] & 1 != 0)


def is_booked(scored: Scored) -> Mask:
    return np.asarray(scored["booked_weight"] != 0)


def was_wrongly_approved(scored: Scored) -> Mask:
    """True where a reviewer found the event good, and a report then said otherwise."""
    return np.asarray((scored["verdict"] == 0) & (scored["label"] == 1))


def is_positive(scored: Scored) -> Mask:
    """True for the label 1, and for a class that the model did not find the likeliest."""
    labels = scored["label"]
    return np.asarray((labels == 1) | ((labels >= FIRST_CLASS) & (labels != scored["likeliest"])))


def has_report(scored: Scored) -> Mask:
    """True where the history counts the event as a reported positive."""
    return np.asarray(scored["reports"] % 2 == 1)
