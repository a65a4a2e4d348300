"""Writes a simulated stream as files like those that a company exports, for the tutorials."""

import csv
import json
from pathlib import Path

from streamcost.demo.scenarios import Scenario, is_event
from streamcost.demo.simulator import Fields

LIVE_SHARE = 0.1
"""The share of the events that come after the export."""


def export(scenario: Scenario, folder: Path, events: int) -> None:
    """Write the past as CSV files of events and of each kind of label, and what follows as live.jsonl."""
    past_events = events - int(events * LIVE_SHARE)
    past: list[Fields] = []
    live: list[Fields] = []
    seen = 0
    for record in scenario.simulate(events, 0, 0):
        (past if seen < past_events else live).append(record)
        if (seen := seen + is_event(record)) == events:
            break  # The remaining labels have not come yet.
    folder.mkdir(parents=True, exist_ok=True)
    for field, name in {"id": scenario.noun, **scenario.label_files}.items():
        _write_csv(folder / f"{name}.csv", [row for row in past if field in row])
    (folder / "live.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in live))


def _write_csv(path: Path, rows: list[Fields]) -> None:
    with path.open("w", newline="") as file:
        if rows:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
