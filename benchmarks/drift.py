"""Savings after an abrupt change in a generated stream, with and without adapting to drift.

python -m benchmarks.drift
"""

import itertools

import numpy as np

from streamcost import Stream
from tests.support.payments import COSTS
from tests.support.streams import payments

BEFORE, RATE, SEEDS = 40_000, 0.03, 3
EDGES = (-10_000, 0, 1_000, 3_000, 6_000, 12_000)


def savings_by_stretch(seed: int, adapt: bool) -> list[float]:
    """At the change, the field that marked fraud starts to mark it the other way round."""
    events = payments(BEFORE, seed, RATE) + payments(EDGES[-1], seed + 100, RATE, shift=-2.5, start=BEFORE)
    with Stream({"seed": seed, "costs": COSTS, "model": {"adapt_to_drift": adapt}}) as stream:
        flags = np.array([prediction["flag"] for prediction in stream.process(events)])
    losses = np.array([event["amount"] * event["label"] for event in events])
    stretches = [slice(BEFORE + start, BEFORE + end) for start, end in itertools.pairwise(EDGES)]
    return [1 - np.where(flags, 5, losses)[part].sum() / losses[part].sum() for part in stretches]


if __name__ == "__main__":
    print("events since the change:", *(f"{start:,} to {end:,};" for start, end in itertools.pairwise(EDGES)))
    for adapt in (True, False):
        means = np.mean([savings_by_stretch(seed, adapt) for seed in range(SEEDS)], axis=0)
        print(f"adapt_to_drift = {str(adapt).lower()}:", *(f"{mean:.2f}" for mean in means))
