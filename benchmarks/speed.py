"""streamcost beside plain loops, in CPU time with start-up; and how it grows with events and features.

python -m benchmarks.speed FOLDER [--only replay raw history kafka latency growth] [--turns N] [--earlier DIR]

`raw` compares with the checkout of an earlier release in DIR.
"""

import argparse
import csv
import gc
import statistics
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq

from benchmarks import through_kafka
from benchmarks.processes import PAYMENT_COSTS, STREAMCOST, usage, write_payments
from tests.support.brokers import apache_kafka
from tests.support.daemon import write_config
from tests.support.payments import COSTS, write_lines

LOOPS = Path(__file__).with_name("loops.py")
RIVALS = {"cards": ("logistic", "vowpal", "forest"), "reuters-acq": ("text",)}
HISTORY = {"keys": ["customer", "terminal"], "values": ["amount"]}
WARM_UP_SECONDS, LATENCY_SECONDS = 5, 60


def in_turns(measure, names, turns):
    """Each contender's median figures. They alternate, so a change in the machine's pace meets all alike."""
    runs = {name: [] for name in names}
    for _ in range(turns):
        for name in names:
            runs[name].append(measure(name))
    return {name: list(map(statistics.median, zip(*own, strict=True))) for name, own in runs.items()}


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(work, rival, seconds, rival_seconds, megabytes):
    ours, pace = f"{seconds:.1f} s, {megabytes:.0f} MB", f"{rival_seconds / seconds:.2f} times as fast"
    row(work, ours, rival, f"{rival_seconds:.1f} s", pace)


def replay(folder, scratch, turns):
    events, out = scratch / "events.jsonl", scratch / "out.jsonl"
    for stream, rivals in RIVALS.items():
        with events.open("wb") as file:
            for batch in pq.ParquetFile(folder / f"{stream.split('-')[0]}.parquet").iter_batches():
                file.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))
        commands = {"ours": (STREAMCOST, "replay", folder / f"{stream}.toml", events, "--predictions", out)}
        commands |= {name: (sys.executable, LOOPS, name, events, out) for name in rivals}
        used = in_turns(lambda name, commands=commands: usage(*commands[name]), commands, turns)
        seconds, _, megabytes = used["ours"]
        for name in rivals:
            compare(f"replay of {stream}", f"{name} loop", seconds, used[name][0], megabytes)


def raw(folder, scratch, turns, earlier):
    """The shop's config goes without the keys that 0.1.0 lacks, so that both have the same history."""
    shop = tomllib.loads((folder / "shop/shop.toml").read_text())
    del shop["event"]["blocked"], shop["history"]["places"]
    for source in shop["labels"]["sources"]:
        del source["kind"]
    labels = [f"--labels={folder}/shop/{name}.csv" for name in ("chargebacks", "reviews")]
    inputs = {
        "shop": (write_config(scratch, **shop), folder / "shop/payments.parquet", *labels),
        "otc": (folder / "otc.toml", folder / "otc.parquet"),
    }
    for stream, arguments in inputs.items():
        command = (STREAMCOST, "replay", *arguments, "--predictions", scratch / "out.jsonl")
        used = in_turns(
            lambda checkout, command=command: usage(*command, checkout=checkout), (None, earlier), turns
        )
        compare(f"replay of {stream}", "the earlier release", used[None][0], used[earlier][0], used[None][2])


def labelled_payments(folder, count):
    with (folder / "chargebacks.csv").open() as file:
        frauds = {int(report["payment"]) for report in csv.DictReader(file)}
    rows = pq.read_table(folder / "payments.parquet").slice(0, count).to_pylist()
    return [row | {"time": row["time"].isoformat(), "label": int(row["id"] in frauds)} for row in rows]


def history(folder, scratch, turns):
    events, out = (
        write_lines(scratch / "events.jsonl", labelled_payments(folder, 200_000)),
        scratch / "out.jsonl",
    )
    config = write_config(scratch, costs=COSTS, history=HISTORY)
    commands = {
        "ours": (STREAMCOST, "replay", config, events, "--predictions", out),
        "river": (sys.executable, LOOPS, "with_history", events, out),
    }
    used = in_turns(lambda name: usage(*commands[name]), commands, turns)
    compare("replay of payments", "loop with twelve Agg", used["ours"][0], used["river"][0], used["ours"][2])


def kafka(folder, scratch, turns):
    with apache_kafka() as broker:
        broker.write(topic := broker.topic("cards"), through_kafka.read_events(folder / "cards.parquet"))
        used = in_turns(
            lambda name: through_kafka.throughput(broker, name, topic), through_kafka.CONTENDERS, turns
        )
    for client in through_kafka.CLIENTS:
        seconds, megabytes = used[client]
        compare(f"run with {client}", "its bare loop", seconds, used[f"bare {client}"][0], megabytes)


def latency(folder, scratch, turns):
    events = labelled_payments(folder, (WARM_UP_SECONDS + LATENCY_SECONDS) * through_kafka.EVENTS_PER_SECOND)
    # They happen as they are sent, so Kafka's timestamp is their time.
    events = [{name: value for name, value in event.items() if name != "time"} for event in events]
    gc.freeze()  # A collection in this process would count as latency.
    count = LATENCY_SECONDS * through_kafka.EVENTS_PER_SECOND

    def measure(name):
        times = through_kafka.latencies(broker, name, events, history=HISTORY)
        return [*np.percentile(times[:count], [50, 99, 100]), *np.percentile(times[-count:], [50, 99, 100])]

    with apache_kafka() as broker:
        times = in_turns(measure, through_kafka.CONTENDERS, turns)
    for client in through_kafka.CLIENTS:
        for start, span in (("from an empty state", slice(3)), (f"from {WARM_UP_SECONDS} s on", slice(3, 6))):
            ours, bare = times[client][span], times[f"bare {client}"][span]
            shown = (" / ".join(f"{ms:.0f}" for ms in own) + " ms" for own in (ours, bare))
            work = f"latency with {client}, {start}: median / 99% / most"
            row(work, next(shown), "its bare loop", next(shown), f"{ours[1] - bare[1]:+.0f} ms at 99%")


def growth(folder, scratch, turns):
    (config := scratch / "payments.toml").write_text(PAYMENT_COSTS)
    for count, features in ((20_000, 30), (200_000, 30), (2_000_000, 30), (20_000, 300), (20_000, 3_000)):
        used = usage(STREAMCOST, "replay", config, write_payments(scratch / "events.jsonl", count, features))
        row(
            f"{count:,} events of {features:,} features",
            f"{used.cpu:.1f} s, {used.megabytes:.0f} MB",
            "",
            "",
            "",
        )


def main():
    parts = {part.__name__: part for part in (replay, raw, history, kafka, latency, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--turns", type=int, default=3, help="of each contender; the median counts")
    parser.add_argument("--earlier", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    if "raw" in arguments.only and not arguments.earlier:
        parser.error("raw needs --earlier")
    parts["raw"] = partial(raw, earlier=arguments.earlier)
    row("Work", "streamcost", "Against", "Its figure", "Result")
    row(*["---"] * 5)
    seconds = statistics.median(usage(STREAMCOST, "--help").wall for _ in range(9))
    row("--help", f"{seconds:.2f} s", "", "", "")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only:
            parts[name](arguments.folder, Path(scratch), arguments.turns)


if __name__ == "__main__":
    main()
