"""The review desk: a long queue, following a stream, and what it does to the daemon's latency.

    python -m benchmarks.desk [queue] [follow] [kafka] [shop] [latency]

The desk is a process of its own with the default settings. The payments are the demo's, with random ids.
Except in `latency`, the predictions are generated, so that no daemon takes the processor.
`shop` follows that stream, which has three times the fields and keys. It needs STREAMCOST_DATA.
"""

import datetime
import itertools
import os
import random
import sys
import tempfile
import time
import tomllib
from contextlib import ExitStack, nullcontext
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet

from benchmarks.score_latency import timed_requests
from streamcost.demo.simulator import CONFIG, is_payment, simulate, true_payments
from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.desk import SHOP, RunningDesk

OPEN_CASES, FOLLOWED, THROUGH_KAFKA = 100_000, 1_500_000, 200_000
CASE_SHARE, REQUESTS, ROUNDS = 0.05, 30, 4
ON_FILES = {name: SHOP[name] for name in ("files", "http", "desk")}
DEMO = tomllib.loads(CONFIG)
encode = msgspec.json.Encoder().encode


def payments(count):
    rng = random.Random(0)
    return (payment | {"id": rng.randbytes(12).hex()} for _, payment, _ in true_payments(count))


def decided(events, share, id_field="id", time_field="time"):
    """Each event's JSON, and that of a prediction which flags it with this probability."""
    rng = random.Random(1)
    for event in events:
        flag, chance = rng.random() < share, rng.random()
        fields = rng.sample(sorted(event.keys() - {id_field, time_field}), 3 * flag)
        prediction = {
            "id": event[id_field],
            "flag": flag,
            "action": "flag" if flag else "pass",
            "probability": chance,
            "expected_saving": chance * event["amount"],
            "time": msgspec.convert(event[time_field], datetime.datetime).timestamp(),
            "reasons": [{"field": name, "effect": chance, "value": event[name]} for name in fields],
        }
        yield encode(event), encode(prediction)


def write_files(folder, pairs):
    with (folder / "events.jsonl").open("wb") as events, (folder / "predictions.jsonl").open("wb") as others:
        for event, prediction in pairs:
            events.write(event + b"\n")
            others.write(prediction + b"\n")


def peak_megabytes(desk):
    return int(Path(f"/proc/{desk.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def read_all(desk, count, name, folder):
    """Wait until the desk has read a backlog, and print its rate and how its files grew."""
    cpu, wall, sizes = desk.cpu_seconds(), time.perf_counter(), []
    read = before = desk.metric("desk_records_total", kind="predictions")
    while read < count or desk.metric("desk_records_total", kind="events") < count:
        time.sleep(1)
        read = desk.metric("desk_records_total", kind="predictions")
        if read >= (len(sizes) + 1) * count // 6:
            sizes.append(sum(path.stat().st_size for path in (folder / "state/desk").iterdir()) / 1e6)
    cpu, wall = desk.cpu_seconds() - cpu, time.perf_counter() - wall
    rates = f"{(count - before) / cpu:,.0f} a CPU second, {(count - before) / wall:,.0f} a second"
    growth = ", ".join(f"{size:,.0f}" for size in sizes)
    print(f"{name}: {count:,} events, {rates}; {peak_megabytes(desk):.0f} MB; files by sixths {growth} MB")


def queue(folder):
    write_files(folder, decided(payments(OPEN_CASES), 1.0))
    settings = DEMO | {"labels": DEMO["labels"] | {"wait": "365d"}}
    with RunningDesk(write_config(folder, **settings, **ON_FILES)) as desk:
        read_all(desk, OPEN_CASES, "every event a case", folder)
        desk.has_open(OPEN_CASES)
        ids = [case["id"] for case in desk.ask("/cases?offset=50000")[1]["cases"]]
        paths = (
            "/",
            "/cases",
            "/?offset=99950",
            "/?field=country&value=SG&reason=amount",
            "/?q=C17",
            "/next",
        )
        for path in (*paths, "/case?id={}", "/cases/{}", "/cases/{}/verdict"):
            times, body = [], {"label": 1} if path.endswith("verdict") else None
            for event_id in ids[:REQUESTS]:
                began = time.perf_counter()
                assert desk.ask(path.format(event_id), body)[0] < 400
                times.append(1_000 * (time.perf_counter() - began))
            print(f"  {path}: median {np.median(times):.0f} ms, worst {max(times):.0f} ms")
        print(f"  peak memory {peak_megabytes(desk):.0f} MB")


def follow(folder):
    write_files(folder, decided(payments(FOLLOWED), CASE_SHARE))
    with RunningDesk(write_config(folder, **DEMO, **ON_FILES)) as desk:
        read_all(desk, FOLLOWED, "files", folder)


def shop(folder):
    data = Path(os.environ["STREAMCOST_DATA"]) / "shop"
    table = pyarrow.parquet.read_table(data / "payments.parquet")
    events = itertools.chain.from_iterable(batch.to_pylist() for batch in table.to_batches(10_000))
    write_files(folder, decided(events, CASE_SHARE, "payment_id", "created_at"))
    with RunningDesk(
        write_config(folder, **tomllib.loads((data / "shop.toml").read_text()), **ON_FILES)
    ) as desk:
        read_all(desk, len(table), "shop", folder)


def on_kafka(broker, **settings):
    kafka = broker.kafka_section(3, **settings)
    sources = [source | {"topic": kafka["events"]} for source in DEMO["labels"]["sources"]]
    return DEMO | {"kafka": kafka, "labels": DEMO["labels"] | {"sources": sources}, "desk": SHOP["desk"]}


def kafka(folder):
    events, predictions = zip(*decided(payments(THROUGH_KAFKA), CASE_SHARE), strict=True)
    with apache_kafka() as broker:
        for client in ("kafka-python", "confluent"):
            settings = on_kafka(broker, client=client)
            broker.write(settings["kafka"]["events"], events)
            broker.write(settings["kafka"]["predictions"], predictions)
            with RunningDesk(write_config(folder / client, **settings)) as desk:
                read_all(desk, THROUGH_KAFKA, client, folder / client)


def latency(folder):
    """POST /events through Kafka, in rounds with and without a desk that follows the same topics."""
    events = filter(is_payment, simulate(1_000 * (2 * ROUNDS + 10)))
    with ExitStack() as stack:
        broker = stack.enter_context(apache_kafka())
        settings = on_kafka(broker)
        config = write_config(folder, **settings, state={}, http=SHOP["http"])
        daemon = stack.enter_context(RunningDaemon(config))
        broker.write(settings["kafka"]["events"], warm_up := list(simulate(10_000, seed=1)))
        daemon.until(lambda: daemon.metric("records_total") == len(warm_up), timeout=300, every=1)
        events, figures = itertools.islice(events, 10_000, None), {"without": [], "with": []}
        for name in ["without", "with"] * ROUNDS:
            with RunningDesk(config) if name == "with" else nullcontext() as desk:
                if desk:
                    desk.until(
                        lambda: desk.metric("desk_records_total") and not desk.metric("desk_lag_records")
                    )
                timed = timed_requests(daemon, itertools.islice(events, 1_000), path="/events")
                figures[name].append(np.percentile([taken for taken, _ in timed], [50, 99]))
    for name, rounds in figures.items():
        medians, tails = (", ".join(f"{each:.1f}" for each in column) for column in zip(*rounds, strict=True))
        print(f"{name} the desk: medians {medians} ms; 99% {tails} ms")


def main():
    parts = {part.__name__: part for part in (queue, follow, kafka, shop, latency)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"{min(unknown)!r} is not one of {', '.join(parts)}")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
        print(f"  {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
