"""Validation of the label and the cost of an example, for both River classifiers."""

import math


def check_example(label: object, cost: float) -> None:
    if label not in (False, True):
        raise ValueError(f"the label must be True or False (or 1 or 0), not {label!r}")
    if not 0 <= cost < math.inf:
        raise ValueError(f"the cost w must be finite and not negative, not {cost!r}")
