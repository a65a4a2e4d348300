"""The review desk: a long queue, following a stream, and what it does to the daemon's latency.

    python -m benchmarks.desk [queue] [follow] [kafka] [shop] [latency]

The desk is a process of its own with the default settings. The payments are the demo's, with random ids.
Except in `latency`, the predictions are generated, so that no daemon takes the processor.
`shop` follows that stream, which has three times the fields and keys. It needs STREAMCOST_DATA.
Figures by CPU time are the desk's own, and hold better than those by the clock on a busy machine.
"""

import datetime
import itertools
import os
import random
import re
import sys
import tempfile
import time
import tomllib
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet

from benchmarks.score_latency import timed_requests
from streamcost.demo.simulator import CONFIG, is_payment, simulate, true_payments
from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.desk import SHOP, RunningDesk

OPEN_CASES, FOLLOWED, THROUGH_KAFKA = 100_000, 900_000, 60_000
CASE_SHARE, REQUESTS = 0.05, 20
ROUNDS, POSTS_IN_A_ROUND, WARM_UP = 4, 400, 5_000
PATHS = (
    *("/", "/cases", "/?offset=99950", "/?field=country&value=SG&reason=amount", "/?q=C17"),
    *("/next", "/case?id={}", "/cases/{}", "/cases/{}/verdict"),
)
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


def cpu_seconds(running):
    """Read from /proc, since a scrape would add to it."""
    fields = Path(f"/proc/{running.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def followed(desk):
    """How many events the desk has read together with their predictions."""
    counts = re.findall(r'records_total{kind="(?:events|predictions)"} (.+)', desk.request("/metrics")[1])
    return min(map(float, counts))


def read_all(desk, count, name, folder):
    """Wait until the desk has read a backlog, and print its rate and how its files grew."""
    read = before = followed(desk)
    cpu, wall, sizes = cpu_seconds(desk), time.perf_counter(), []
    while read < count:
        time.sleep(0.5)
        if (read := followed(desk)) >= (len(sizes) + 1) * count // 6:
            sizes.append(sum(path.stat().st_size for path in (folder / "state/desk").iterdir()) / 1e6)
    cpu, wall = cpu_seconds(desk) - cpu, time.perf_counter() - wall
    rates = f"{(count - before) / cpu:,.0f} a CPU second, {(count - before) / wall:,.0f} a second"
    growth = ", ".join(f"{size:,.0f}" for size in sizes)
    print(f"{name}: {count:,} events, {rates}; {peak_megabytes(desk):.0f} MB; files by sixths {growth} MB")


def queue(folder):
    write_files(folder, decided(payments(OPEN_CASES), 1.0))
    settings = DEMO | {"labels": DEMO["labels"] | {"wait": "365d"}}
    with RunningDesk(write_config(folder, **settings, **ON_FILES)) as desk:
        desk.until(lambda: followed(desk) == OPEN_CASES, timeout=300, every=2)
        desk.has_open(OPEN_CASES)
        ids = [case["id"] for case in desk.ask("/cases?offset=50000")[1]["cases"]]
        print(f"{OPEN_CASES:,} open cases; ms of the desk's CPU for a request, and the median and worst wait")
        for path in PATHS:
            times, body, cpu = [], {"label": 1} if path.endswith("verdict") else None, cpu_seconds(desk)
            for event_id in ids[:REQUESTS]:
                began = time.perf_counter()
                assert desk.ask(path.format(event_id), body)[0] < 400
                times.append(1_000 * (time.perf_counter() - began))
            cpu = 1_000 * (cpu_seconds(desk) - cpu) / REQUESTS
            print(f"  {path}: {cpu:.0f}; {np.median(times):.0f}, {max(times):.0f}")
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
    settings = tomllib.loads((data / "shop.toml").read_text())
    with RunningDesk(write_config(folder, **settings, **ON_FILES)) as desk:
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
    events = filter(is_payment, simulate(WARM_UP + 2 * ROUNDS * POSTS_IN_A_ROUND))
    figures = {"without": [], "with": []}
    with apache_kafka() as broker:
        settings = on_kafka(broker)
        config = write_config(folder, **settings, state={}, http=SHOP["http"])
        broker.write(settings["kafka"]["events"], itertools.islice(events, WARM_UP))
        with RunningDaemon(config) as daemon:
            daemon.until(lambda: daemon.metric("records_total") == WARM_UP, timeout=300, every=1)
            # In this order, a drift of the machine or of the model falls on both alike.
            for name in ["without", "with", "with", "without"] * (ROUNDS // 2):
                with RunningDesk(config) if name == "with" else nullcontext() as desk:
                    if desk:
                        desk.until(lambda: has_caught_up(desk), every=0.5)
                    figures[name].append(timed_round(daemon, itertools.islice(events, POSTS_IN_A_ROUND)))
    for name, rounds in figures.items():
        medians, tails, cpu = (", ".join(map("{:.1f}".format, each)) for each in zip(*rounds, strict=True))
        print(f"{name} the desk, ms: medians {medians}; 99% {tails}; the daemon's CPU for an event {cpu}")


def has_caught_up(desk):
    return "\nstreamcost_desk_lag_records 0.0\n" in desk.request("/metrics")[1]


def timed_round(daemon, events):
    cpu = cpu_seconds(daemon)
    times = [taken for taken, _ in timed_requests(daemon, events, path="/events")]
    return *np.percentile(times, [50, 99]), 1_000 * (cpu_seconds(daemon) - cpu) / len(times)


def main():
    parts = {part.__name__: part for part in (queue, follow, kafka, shop, latency)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"{min(unknown)!r} is not one of {', '.join(parts)}")
    if "STREAMCOST_DATA" not in os.environ:
        if "shop" in sys.argv[1:]:
            sys.exit("shop needs STREAMCOST_DATA")
        del parts["shop"]
    for name in sys.argv[1:] or parts:
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
        machine = f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}"
        print(f"  ({time.perf_counter() - began:.0f} s; {machine})", flush=True)


if __name__ == "__main__":
    main()
