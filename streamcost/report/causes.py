"""Totals of the flags' reasons, by field and by word or category."""

import heapq
from collections.abc import Iterable

from streamcost.events.records import Cause, Prediction
from streamcost.events.values import read_number

_NAMES_KEPT = 2_000


class TopSums:
    """Sums by name, in bounded memory. When there are too many the smallest go, so a sum may be low."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}

    def add(self, name: str, amount: float) -> None:
        self._sums[name] = self._sums.get(name, 0.0) + amount
        if len(self._sums) > 2 * _NAMES_KEPT:
            self._sums = dict(self.top(_NAMES_KEPT))

    def top(self, count: int) -> list[tuple[str, float]]:
        return heapq.nlargest(count, self._sums.items(), key=lambda item: item[1])


class Causes:
    """The summed effects of all reasons: in `total`, by field, and in `details` by word or category."""

    def __init__(self) -> None:
        self.total = 0.0
        self.fields, self.details = TopSums(), TopSums()

    def count(self, predictions: Iterable[Prediction]) -> None:
        for prediction in predictions:
            for answer, reasons in _reasons_by_answer(prediction).items():
                for cause in reasons:
                    self._count(cause, answer)

    def _count(self, cause: Cause, answer: str) -> None:
        self.total += cause.effect
        self.fields.add(cause.field, cause.effect)
        if detail := _detail(cause):
            self.details.add(f"{detail}, for {answer}" if answer else detail, cause.effect)


def _reasons_by_answer(prediction: Prediction) -> dict[str, tuple[Cause, ...]]:
    """The reasons by the tag or the class that they speak for; under "" if that goes without saying."""
    if prediction.tags:
        return {name: tag.reasons for name, tag in prediction.tags.items()}
    is_class = prediction.probabilities and not prediction.flag
    return {prediction.action if is_class else "": prediction.reasons}


def _detail(cause: Cause) -> str | None:
    if cause.word is not None:
        return f"“{cause.word}” in {cause.field}"
    if cause.text is None and isinstance(cause.value, str) and read_number(cause.value) is None:
        return f"{cause.field} is {cause.value}"
    return None
