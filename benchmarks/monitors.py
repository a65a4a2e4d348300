"""How soon the monitors name a fault that is put into a real stream, and what they say of the clean ones.

    python -m benchmarks.monitors clean FOLDER/*.toml    whole replays: findings, and the monitors' CPU time
    python -m benchmarks.monitors fields FOLDER/*.toml   each fault in each field; no model is needed
    python -m benchmarks.monitors scores FOLDER/*.toml   the odds of the replay's scores, times or over 10

A fault begins half way, or at event 20,000 if that is sooner, plus a seeded offset of up to 850 events.
`--cache FOLDER` keeps a replay's scores, so that `scores` need not repeat what `clean` has run.
"""

import argparse
import collections
import copy
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.streams import data_file
from streamcost.config import Config, load_config, parse_config
from streamcost.config.names import canonical
from streamcost.engine.ledger.coverage import Coverage
from streamcost.engine.outputs import EventsScored, Finding, Outputs, Progress
from streamcost.events.decoder import Decoder
from streamcost.events.table import Table, TableRecords, python_values
from streamcost.files import open_records
from streamcost.monitor.base import Review
from streamcost.monitor.constants import ConstantCheck
from streamcost.monitor.findings import FindingLog, Findings
from streamcost.monitor.scores import ScoreCheck
from streamcost.monitor.units import UnitCheck
from streamcost.monitor.values import ValueCheck
from streamcost.monitor.windows import PERIOD, WINDOW, WindowSampler
from streamcost.opening import open_engine
from streamcost.replay.run import replay

WATCHED = (ValueCheck, UnitCheck, ConstantCheck, ScoreCheck)
LATEST_START, WITHIN = 20_000, 2_000
FLAT_COSTS = parse_config("costs = { false_negative = 20, false_positive = 1 }")
Columns = dict[str, list[Any]]


class Watch:
    """The sampler and the monitors that read its windows, without an engine."""

    def __init__(self, config: Config) -> None:
        self.config, self.log, self.sampler = config, FindingLog(), WindowSampler(config)
        self.monitors = [each(config, Findings(each.KINDS, self.log)) for each in WATCHED]

    def send(self, scored: EventsScored) -> list[tuple[int, Finding]]:
        """The findings that start, each with the count of events at which it is given."""
        found = []
        for window in self.sampler.add(scored):
            for monitor in self.monitors:
                monitor.observe(window)
            found += [(window.end.events, each) for each in self.log.changes if each.end is None]
            self.log.changes.clear()
        return found

    def copy(self) -> "Watch":
        return copy.deepcopy(self, {id(self.config): self.config})


def files_of(path: Path, config: Config) -> tuple[Path, list[Path]]:
    """A stream's events, and a file of labels for each of its sources."""
    events = data_file(path) if data_file(path).exists() else path.with_name("payments.parquet")
    return events, [path.with_name(f"{source.topic}.csv") for source in config.labels.sources]


def columns_of(path: Path, config: Config, count: int) -> Columns:
    columns: Columns = collections.defaultdict(list)
    with open_records(files_of(path, config)[0], config) as file:
        for records in file.batches():
            assert isinstance(records, TableRecords)
            for name, column in records.table.columns.items():
                columns[name] += python_values(column)
            if len(columns[name]) >= count:
                break
    return {name: column[:count] for name, column in columns.items()}


def unscored(decoder: Decoder, columns: Columns) -> EventsScored:
    batch = decoder.decode(TableRecords("events", 0, Table(dict(columns))))
    events = batch.where(batch.scorable)
    return EventsScored(events, events.importances, np.full(len(events), np.nan))


def faults_of(name: str, column: list[Any], before: list[Any]) -> Iterator[tuple[str, str, Columns]]:
    """Each fault that applies to the field: its name, the kind that should be found, and the new columns."""
    values = [value for value in before if value not in (None, "")]
    commonest, count = collections.Counter(values).most_common(1)[0]
    if all(type(value) in (int, float) for value in values) and len(set(values)) > 20:
        for factor in (0.01, 10, 100, 1000):
            yield f"times {factor}", "unit_changed", {name: [value and value * factor for value in column]}
    if count < 0.9 * len(values):
        yield "constant", "field_constant", {name: [commonest] * len(column)}
    yield "null", "field_empty", {name: [None] * len(column)}
    yield "absent", "field_absent", {}
    yield "renamed", "field_renamed", {"another_name": column}


def field_faults(path: Path, results: dict[str, list[int | None]], most_fields: int) -> None:
    config, rng = load_config(path), random.Random(path.stem)
    columns, decoder = columns_of(path, config, 2 * LATEST_START), Decoder(config)
    length = len(next(iter(columns.values())))
    if (start := length // 2 + rng.randrange(PERIOD)) + WITHIN > length:
        print(f"{path.stem}: too short")
        return
    before = {name: column[:start] for name, column in columns.items()}
    after = {name: column[start : start + WITHIN] for name, column in columns.items()}
    watch, clean = Watch(config), unscored(decoder, before)
    watch.send(clean)
    layout = clean.events.blocks[0].layout
    read = {canonical(layout.names[place]) for place in layout.keys} | set(config.history.key_fields)
    names = [name for name in columns if canonical(name) in read and any(before[name])]
    for name in rng.sample(names, min(most_fields, len(names))):
        others = {other: column for other, column in after.items() if other != name}
        for fault, kind, changed in faults_of(name, after[name], before[name]):
            scored = unscored(decoder, others | changed)
            if len(scored.events) < WITHIN / 2:  # The costs need the field, so the events are dead letters.
                continue
            found = watch.copy().send(scored)
            delays = [
                at - len(clean.events) for at, f in found if (f.kind, f.field) == (kind, canonical(name))
            ]
            results[fault].append(min(delays, default=None))
            if not delays:
                print(f"{path.stem}: {name} {fault} is missed; found {[(f.kind, f.field) for _, f in found]}")


def replayed(path: Path, cache: Path | None) -> dict[str, Any]:
    """Replay a stream, print its findings, and give its scores and the labels booked at each step."""
    config, probabilities, steps, spent = load_config(path), [], [], [0.0]

    def note(outputs: Outputs, *_: object) -> None:
        for seen in outputs.observations:
            if isinstance(seen, EventsScored):
                probabilities.append(seen.probabilities)
            elif isinstance(seen, Progress):
                steps.append([seen.events, *seen.coverage.labelled.sum(axis=0)])

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def timed_call(*arguments: Any) -> Any:
            began, result = time.thread_time(), call(*arguments)
            result = result and list(result)
            spent[0] += time.thread_time() - began
            return result

        return timed_call

    with open_engine(config, None, is_backtest=True) as stored:
        for each in WATCHED:
            stored.monitors[each].observe = timed(stored.monitors[each].observe)
        stored.monitors.sampler.add = timed(stored.monitors.sampler.add)
        began = time.process_time()
        replay(stored, *files_of(path, config), note)
        share, status = spent[0] / (time.process_time() - began), stored.status()
    print(
        f"{path.stem}: {status.events:,} events; windows and their monitors took {share:.1%} of the CPU time"
    )
    for finding in status.findings:
        end = f"{finding.end.events:,}" if finding.end else "the end"
        print(f"  {finding.kind}, from {finding.start.events:,} to {end}: {finding.message}", flush=True)
    run = {"probabilities": np.concatenate(probabilities), "steps": np.array(steps)}
    if cache:
        np.savez(cache / path.stem, **run)
    return run


def score_faults(path: Path, results: dict[str, list[int | None]], cache: Path | None) -> None:
    """Here the fault begins half way, however long the stream is."""
    saved = cache and cache / f"{path.stem}.npz"
    run = np.load(saved) if saved and saved.exists() else replayed(path, cache)
    clean, steps = run["probabilities"], run["steps"]
    if (start := len(clean) // 2 + random.Random(path.stem).randrange(PERIOD)) + WITHIN > len(clean):
        print(f"{path.stem}: too short")
        return
    events = unscored(Decoder(FLAT_COSTS), {"x": [0] * WINDOW}).events
    for factor in (0.1, 10):
        probabilities = np.append(clean[:start], 1 / (1 + (1 / clean[start : start + WITHIN] - 1) / factor))
        watch, coverage, delays = Watch(FLAT_COSTS), Coverage(None), []
        for at in range(0, len(probabilities) - WINDOW + 1, WINDOW):
            coverage.labelled[0] = steps[max(0, steps[:, 0].searchsorted(at, "right") - 1), 1:]
            watch.monitors[-1].observe(
                Review(Progress(None, at, {}, coverage, 0, [], [], False, True), WINDOW, 0)
            )
            found = watch.send(EventsScored(events, events.importances, probabilities[at : at + WINDOW]))
            delays += [given - start for given, _ in found if given > start]
        results[f"odds times {factor}"].append(min(delays, default=None))
        if not delays:
            print(f"{path.stem}: odds times {factor} is missed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["clean", "fields", "scores"])
    parser.add_argument("configs", type=Path, nargs="+")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--fields", type=int, default=6, help="how many of each stream's fields get faults")
    arguments = parser.parse_args()
    results: dict[str, list[int | None]] = collections.defaultdict(list)
    for path in arguments.configs:
        if arguments.part == "clean":
            replayed(path, arguments.cache)
        elif arguments.part == "fields":
            field_faults(path, results, arguments.fields)
        else:
            score_faults(path, results, arguments.cache)
    for fault, delays in results.items():
        found = [delay for delay in delays if delay is not None]
        events = f"; median {statistics.median(found):,.0f} events, at most {max(found):,}" if found else ""
        print(f"{fault}: {len(found)} of {len(delays)} named within {WITHIN:,} events{events}")


if __name__ == "__main__":
    main()
