"""What an undo brings back on raw payments, and how often `compare` calls a winner.

python -m benchmarks.changes FOLDER [--only undo compare]    # with payments and chargebacks.csv
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

import pandas as pd

from benchmarks.late_reports import read_payments, savings
from benchmarks.processes import STREAMCOST
from benchmarks.savings import print_table
from streamcost import Stream
from tests.support.daemon import as_toml, write_config
from tests.support.payments import COSTS, write_lines
from tests.support.streams import payments

BAD_DAY, NOTICED, LAST_DAY = 20, 25, 45
RUNS, EVENTS = 20, 12_000
_FIELDS = ["id", "time", "customer", "terminal", "amount"]


def with_reports(events: pd.DataFrame, reports: pd.DataFrame) -> list[dict]:
    """In the order of their times."""
    labels = reports[["id"]].assign(time=reports["reported"], label=reports["label"])
    records = events[_FIELDS].to_dict("records") + labels.to_dict("records")
    return sorted(records, key=lambda record: record["time"])


def undo(folder: Path, scratch: Path) -> None:
    """For one day, every good payment is reported as a fraud at once, and no true report comes."""
    settings, all_payments = tomllib.loads((folder / "payments.toml").read_text()), read_payments(folder)
    (config := scratch / "payments.toml").write_text(as_toml(settings))
    day, midnight = all_payments["day"], all_payments["time"].min().floor("D")
    true = all_payments[all_payments["fraud"] & (all_payments["day_reported"] // 1 != BAD_DAY)].assign(
        label=1
    )
    false = all_payments[(day // 1 == BAD_DAY) & ~all_payments["fraud"]]
    false = false.assign(label=1, reported=false["time"])

    def go_on(state: str, start: int, end: int, *more: pd.DataFrame) -> pd.DataFrame:
        events = all_payments[day.between(start, end, inclusive="left")]
        reports = pd.concat([true[true["day_reported"].between(start, end, inclusive="left")], *more])
        with Stream(settings, scratch / state) as stream:
            return events.assign(flag=[p["flag"] for p in stream.process(with_reports(events, reports))])

    go_on("clean", 0, BAD_DAY)
    shutil.copytree(scratch / "clean", scratch / "left")
    go_on("clean", BAD_DAY, NOTICED)
    go_on("left", BAD_DAY, NOTICED, false)
    for copy in ("undone", "corrected"):
        shutil.copytree(scratch / "left", scratch / copy)
    since, until = (str(midnight + pd.Timedelta(days=days)) for days in (BAD_DAY, BAD_DAY + 1))
    began, span = time.monotonic(), ["--since", since, "--until", until]
    subprocess.run([STREAMCOST, "undo", config, *span, "--state", scratch / "undone", "--yes"], check=True)
    print(f"The command took {time.monotonic() - began:.1f} s.")
    corrections = false.assign(label=0, reported=midnight + pd.Timedelta(days=NOTICED))
    runs = {"clean": (), "left": (), "undone": (), "corrected": (corrections,)}
    rows = [[name, f"{savings(go_on(name, NOTICED, LAST_DAY, *more)):.3f}"] for name, more in runs.items()]
    print_table(["The flipped day", f"Savings, days {NOTICED} to {LAST_DAY}"], rows)


def compare(folder: Path, scratch: Path) -> None:
    """On generated payments: two seeds, and a config without `country`, which counts if `risk` is weak."""
    blind = {"event": {"ignore": ["country"]}}
    rivals = {
        "another seed": ({"seed": 1}, 1.6),
        "without a field": (blind, 1.6),
        "without a field, where the others tell little": (blind, 0.5),
    }
    results = {name: [] for name in rivals}
    for name, (rival, shift) in rivals.items():
        a, b = write_config(scratch / "a", costs=COSTS, **rival), write_config(scratch / "b", costs=COSTS)
        for seed in range(RUNS):
            file = write_lines(scratch / "events.jsonl", payments(EVENTS, seed, rate=0.05, shift=shift))
            done = subprocess.run([STREAMCOST, "compare", a, b, file, "--summary", "-"], capture_output=True)
            results[name].append(json.loads(done.stdout))
    rows = [
        [
            name,
            f"{sum(run['b']['savings'] - run['a']['savings'] for run in runs) / RUNS:+.3f}",
            *(str(sum(run["winner"] == side for run in runs)) for side in "ab"),
        ]
        for name, runs in results.items()
    ]
    print_table(["A", "B's mean gain in savings", "A wins", "B wins"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (undo, compare)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](arguments.folder, Path(scratch))


if __name__ == "__main__":
    main()
