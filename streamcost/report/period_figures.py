"""The figures of `streamcost report`: excerpts of ledgers added up, by month and by segment."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamcost.config import Config
from streamcost.engine.ledger.accounts import Account
from streamcost.engine.ledger.days import NO_DAY
from streamcost.engine.ledger.elsewhere import widened_by
from streamcost.engine.ledger.estimate import SPREAD_COLUMNS, Estimate, estimate
from streamcost.engine.ledger.excerpt import (
    COLUMNS,
    COUNTS,
    ELSEWHERE,
    ERRORS,
    OUTCOMES,
    REFERENCE,
    SPENT,
    Excerpt,
    LedgerQuery,
)
from streamcost.engine.ledger.money import Obstacle
from streamcost.engine.ledger.segments import OTHERS, SegmentNamer
from streamcost.engine.watermark import DAY
from streamcost.events.features import Floats
from streamcost.events.labels import tag_key
from streamcost.report.summary import Summary

NO_TIME = "(no time)"
_ROUNDING, _FEWEST_LET_THROUGH = 1e-9, 2
_FIGURES = ("spent", "reference", "saved", "savings", "true_positives", "false_positives", "false_negatives")
_RATES = ("true_negatives", "false_positive_rate", "precision", "recall", "error_rate")


def cheapest_fixed(excerpts: Sequence[Excerpt]) -> dict[int, str]:
    """For each tag, the action that would have cost least if it had been taken on all the period's events."""
    fixed = {}
    for tag in {tag for excerpt in excerpts for tag in excerpt.fixed_costs}:
        each = [excerpt.fixed_costs[tag] for excerpt in excerpts if tag in excerpt.fixed_costs]
        totals = {name: sum(c[name] for c in each) for name in each[0] if all(name in c for c in each)}
        if totals:
            fixed[tag] = min(totals, key=totals.__getitem__)
    return fixed


class PeriodFigures:
    """Adds up the excerpts of distinct ledgers, and works out each row's figures."""

    def __init__(self, config: Config, query: LedgerQuery, excerpts: Sequence[Excerpt]) -> None:
        self._config, self._query, self._excerpts = config, query, excerpts
        self._months = defaultdict[int, Floats](lambda: np.zeros(COLUMNS))
        self._segments = defaultdict[int, Floats](lambda: np.zeros(COLUMNS))
        for excerpt in excerpts:
            targets = [*map(self._months.__getitem__, excerpt.months)]
            targets += map(self._segments.__getitem__, excerpt.segments)
            for target, row in zip(targets, excerpt.rows(), strict=True):
                target += row
        self._total = sum(self._months.values(), np.zeros(COLUMNS))
        self._obstacle = _obstacle_of(excerpts)

    def summary(self) -> Summary:
        """The figures as plain data. The keys are public; docs/reference/commands.md lists them."""
        config, query, excerpts = self._config, self._query, self._excerpts
        tags, fixed = {tag_key(name): name for name in config.tags}, query.fixed or {}
        first_day = min((each.first_day for each in excerpts if each.first_day is not None), default=None)
        return {
            "books": "backtest" if any(each.is_backtest for each in excerpts) else "live",
            "question": "classes" if config.classes else "tags" if config.tags else "flag",
            "from": query.first_day * DAY if query.first_day > NO_DAY + 1 else None,
            "until": query.end_day * DAY if query.end_day != LedgerQuery().end_day else None,
            "currency": config.output.currency,
            "unknown_because": self._obstacle,
            "late_share_allowed": max(each.late_share for each in excerpts),
            "against": {name: fixed.get(tag) for tag, name in tags.items()} if tags else fixed.get(0),
            "total": self._figures(self._total),
            "months": {_month_name(day): self._figures(row) for day, row in sorted(self._months.items())},
            "by": {field: self._by(field) for field in query.fields},
            "detail_from": None if first_day is None else first_day * DAY,
            "without_detail": self._without_detail(),
        }

    def _by(self, field: str) -> Summary:
        """The figures of each value, the one with the most events first, and last those of all the others."""
        namer, rows = SegmentNamer(field, self._config), defaultdict[str, Floats](lambda: np.zeros(COLUMNS))
        for segment in {each for excerpt in self._excerpts for each in excerpt.names if each.field == field}:
            # An earlier config may have shown more of a value.
            rows[namer.shown(segment.name)] += self._segments[segment.key]
        rows.pop(OTHERS, None)
        ordered = dict(sorted(rows.items(), key=lambda item: (-item[1][0], item[0])))
        others = self._total - sum(rows.values())
        others[abs(others) <= _ROUNDING * (1 + sum(map(abs, rows.values()), abs(self._total)))] = 0
        return {n: self._figures(row) for n, row in (ordered | {OTHERS: others}).items() if row.any()}

    def _without_detail(self) -> Summary | None:
        """What the ledgers hold beyond the daily totals at hand, from whatever time."""
        own = {each.ledger: each.ledgers[each.ledger] for each in self._excerpts}
        known = {name: size for each in self._excerpts for name, size in each.ledgers.items()} | own
        costed, spent = np.sum([*known.values()], axis=0) - np.sum([e.dated for e in self._excerpts], axis=0)
        absent = sum(any(size) for name, size in known.items() if name not in own)
        if abs(costed) < 0.5 and not absent:
            return None
        return {"costed": float(costed), "spent": None if self._obstacle else float(spent), "absent": absent}

    def _figures(self, row: Floats) -> Summary:
        events, flagged, elsewhere, blocked, unmeasured = map(round, row[COUNTS].tolist())
        counts = {"events": events, "flagged": flagged, "unmeasured": unmeasured}
        counts["costed"] = max(0.0, float(row[OUTCOMES].sum()))
        saved, *errors = row[ELSEWHERE].tolist()
        on_elsewhere = widened_by(Estimate(saved, saved, saved), errors)._asdict()
        others = {"events": elsewhere, "estimated_saved": on_elsewhere} if elsewhere else None
        return counts | self._money(row, has_blocked=blocked > 0) | {"blocked_elsewhere": others}

    def _money(self, row: Floats, *, has_blocked: bool) -> Summary:
        sees_misses, reference = all(each.sees_misses for each in self._excerpts), float(row[REFERENCE])
        caught, alarms, missed, passed = row[OUTCOMES].clip(0).tolist()
        account = Account(
            float(row[SPENT]), reference, reference, caught, alarms, missed, passed, sees_misses
        )
        values = account.saved, account.spent, alarms, alarms + passed
        saved, spent, wrongly_flagged, negatives = map(
            self._estimate, values, (row[c] for c in ERRORS.values())
        )
        is_unsampled = has_blocked and row[ERRORS["saved"]][1] < _FEWEST_LET_THROUGH
        if self._obstacle or is_unsampled or not (saved and spent and wrongly_flagged and negatives):
            return dict.fromkeys((*_FIGURES, *_RATES)) | {"intervals": {}}

        figures = {name: getattr(account, name, None) for name in (*_FIGURES, *_RATES)}
        estimates = {"saved": saved, "spent": spent}
        if self._config.classes:
            costed = caught + alarms + missed + passed
            figures["error_rate"] = (caught + missed) / costed if costed > 0.5 and sees_misses else None
        elif sees_misses and negatives.value > 0.5:
            figures["false_positive_rate"] = rate = alarms / negatives.value
            low, high = (
                wrongly_flagged.low / negatives.high,
                wrongly_flagged.high / max(negatives.low, _ROUNDING),
            )
            estimates["false_positive_rate"] = Estimate(
                rate, min(max(low, 0.0), rate), max(min(high, 1.0), rate)
            )
        uncertain = {n: e for n, e in estimates.items() if not math.isclose(e.low, e.high, abs_tol=1e-6)}
        return figures | {
            "intervals": {name: {"low": e.low, "high": e.high} for name, e in uncertain.items()}
        }

    def _estimate(self, value: float, errors: Floats) -> Estimate | None:
        seen, expected, of_late_reports = errors[SPREAD_COLUMNS:].tolist()
        # The tags' errors come from the same events. This bounds their sum however they are correlated.
        variance = (max(seen, expected) + of_late_reports) * max(len(self._config.tags), 1)
        found = estimate(value, errors[:SPREAD_COLUMNS])
        return found and found.widened(variance)


def _obstacle_of(excerpts: Sequence[Excerpt]) -> Obstacle | None:
    """Why the money is unknown. A worker that has let too few through can rest on the others' sample."""
    obstacles = [each.obstacle for each in excerpts]
    grave = (each for each in obstacles if each and (each != "nothing_let_through" or all(obstacles)))
    return next(grave, None)


def _month_name(first_day: int) -> str:
    return NO_TIME if first_day == NO_DAY else str(np.datetime64(first_day, "D"))[:7]
