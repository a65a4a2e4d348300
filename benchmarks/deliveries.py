"""Savings on a generated shop however its reports come, and how often the intervals hold the truth.

python -m benchmarks.deliveries [--only runs|intervals] [--jobs N]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.savings import SEEDS, print_table
from streamcost import Stream
from tests.support.reports import DAY
from tests.support.shop import Shop

RUNS = {
    "Live reports": lambda shop: shop.settings(),
    "A file a week": lambda shop: shop.in_files(7).settings(),
    "The source of 90% down for 14 days": lambda shop: (
        shop.with_second_source(0.1).with_outage(40, 14).settings()
    ),
    "400 events dated six days ahead": lambda shop: shop.with_wrong_clock(10, 6).settings(),
    "Room for a tenth of the waiting events": lambda shop: shop.settings(max_waiting=shop.per_day * 3),
}
JUDGED_FROM, INTERVAL_SEEDS = 20, 20
NO_ESTIMATE = {"low": np.nan, "high": np.nan}
"""An interval that was not given counts as one that missed."""
DECLINED = 'decision == "decline"'


def measure(name: str, seed: int) -> tuple[float, float]:
    """Days are shortened to save steps, except where a clock is wrong by a number of them."""
    shop = Shop(seed=seed, day=DAY if "dated" in name else DAY / 4)
    shop.run(RUNS[name](shop))
    return shop.savings(JUDGED_FROM), shop.predicted_over_true(JUDGED_FROM)


def intervals(seed: int) -> dict[str, tuple[dict[str, float], float]]:
    """Each interval, with the truth."""
    shop = Shop(days=45, per_day=250, seed=seed, day=DAY / 32).with_vendor()
    summary = shop.run(
        shop.settings(wait=25) | {"event": {"blocked": DECLINED}, "baselines": {"v": DECLINED}}
    )
    ended, seen = shop.between(0, 20), ~shop.declined
    # A fraud that a reviewer approves is lost all the same, and the ledger takes a wrong verdict at its word.
    shop.fraud[[row for _, source, row, value in shop.labels if source == "reviews" and value]] = True
    approved = [row for _, source, row, value in shop.labels if source == "reviews" and not value]
    waiting = np.flatnonzero(seen)[-summary["expected_saved"]["events"] :]
    lost = np.intersect1d(waiting, approved)
    found = {
        "The waiting events": (
            summary["expected_saved"],
            shop.saved(waiting) - (shop.flag * shop.fraud * shop.amount)[lost].sum(),
        ),
        "A vendor that blocks": (
            summary["baselines"]["v"].get("estimated_saved", NO_ESTIMATE),
            shop.saved(ended, shop.declined),
        ),
        "Ours on what it blocked": (
            summary["blocked_elsewhere"]["estimated_saved"],
            shop.saved(ended & ~seen),
        ),
    }
    for name, labels in {
        "Reports after the wait": {"wait": 5},
        "Dropped events": {"wait": 20, "max_waiting": 200},
    }.items():
        shop = Shop(days=40, per_day=250, seed=seed, day=DAY / 32, longest_delay=19)
        estimate = shop.run(shop.settings(**labels)).get("estimated_saved") or NO_ESTIMATE
        found[name] = estimate, shop.saved(shop.between(0, 40 - labels["wait"]))
    return found | {"Recall, by audits": audited_recall(Shop(days=30, per_day=250, seed=seed, day=DAY / 32))}


def audited_recall(shop: Shop) -> tuple[dict[str, float], float]:
    """Only flags and audits get a label, and whatever comes before the model is ready."""
    events, flags = [record for record in shop.records() if "status" not in record], []
    with Stream({"costs": shop.settings()["costs"], "decision": {"reasons": 0, "audit_rate": 0.1}}) as stream:
        for start in range(0, len(events), 250):
            predictions = stream.process(events[start : start + 250])
            wanted = [
                each["id"] for each in predictions if each["flag"] or each["audit"] or not each["ready"]
            ]
            stream.process([{"id": row, "label": int(shop.fraud[row])} for row in wanted])
            flags += [each["flag"] for each in predictions]
        return stream.summary()["estimated_recall"], float(np.array(flags)[shop.fraud].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=("runs", "intervals"))
    parser.add_argument("--jobs", type=int, metavar="N")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        if arguments.only != "intervals":
            means = {
                name: np.mean(list(pool.map(measure, [name] * SEEDS, range(SEEDS))), axis=0) for name in RUNS
            }
            rows = [[name, f"{savings:.3f}", f"{ratio:.2f}"] for name, (savings, ratio) in means.items()]
            print_table(["", "Savings", "Predicted / actual frauds"], rows)
        if arguments.only != "runs":
            found, rows = list(pool.map(intervals, range(INTERVAL_SEEDS))), []
            for name in found[0]:
                pairs = [each[name] for each in found]
                held = sum(own["low"] <= truth <= own["high"] for own, truth in pairs)
                width = np.nanmedian([(own["high"] - own["low"]) / 2 / abs(truth) for own, truth in pairs])
                rows.append([name, str(held), f"±{width:.0%}"])
            print_table(["Interval", f"Holds the truth, of {INTERVAL_SEEDS}", "Median width"], rows)


if __name__ == "__main__":
    main()
