"""Ten times the raw payments through Apache Kafka, with history, actions and undo on, and kills on the way.

python -m benchmarks.soak FOLDER [--laps N]    # with payments and chargebacks.csv; about 10 GB of disk
"""

import argparse
import random
import sys
import tempfile
import tomllib
from functools import partial
from itertools import pairwise
from pathlib import Path

import msgspec
import pandas as pd

from benchmarks.blocking import DECLINE, PASSING, REVIEW
from benchmarks.late_reports import read_payments
from benchmarks.processes import peak_megabytes
from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.kills import stored_status

LAP_SECONDS = 90 * 86_400
KILLS_PER_LAP = 4
_EPOCH = pd.Timestamp(0)


def send(broker, topic, table):
    producer = broker.producer(
        **{"queue.buffering.max.messages": 0, "linger.ms": 100, "compression.type": "lz4"}
    )
    for record in table.to_dict("records"):
        producer.produce(topic, msgspec.json.encode(record))
    assert producer.flush(600) == 0


def lap_of(payments, lap):
    """The same customers and terminals, with new ids, a lap later. Gives the events and the reports."""
    ids = payments["id"] + lap * len(payments)
    times = {
        name: (payments[name] - _EPOCH).dt.total_seconds() + lap * LAP_SECONDS
        for name in ("time", "reported")
    }
    events = payments[["customer", "terminal", "amount"]].assign(id=ids, time=times["time"])
    return events, pd.DataFrame({"payment": ids, "reported": times["reported"]}).dropna()


def count_distinct(broker, topic):
    with broker.consumer(**{"auto.offset.reset": "earliest"}) as consumer:
        consumer.subscribe([topic])
        keys, left = set(), sum(broker.ends(topic))
        while left:
            messages = consumer.consume(min(left, 100_000), 30)
            keys.update(int(message.key()) for message in messages)
            left -= len(messages)
    return len(keys)


def print_row(lap, daemon):
    cells = [peak_megabytes(daemon.process), daemon.metric("checkpoint_size_bytes") / 1e6]
    cells += map(daemon.metric, ("events_waiting", "undo_kept_lessons"))
    print("| {} | {:,.0f} MB | {:,.0f} MB | {:,.0f} | {:,.0f} |".format(lap, *cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--laps", type=int, default=10)
    folder, laps = vars(parser.parse_args()).values()
    payments, generator = read_payments(folder), random.Random(0)
    settings = tomllib.loads((folder / "payments.toml").read_text()) | PASSING | {"actions": REVIEW | DECLINE}
    reports = pd.concat(lap_of(payments, lap)[1] for lap in range(laps)).sort_values("reported")
    reports = reports[reports["reported"] < lap_of(payments, laps - 1)[0]["time"].max()]
    total, kills = laps * len(payments), KILLS_PER_LAP * (laps // 2)
    kill_at = sorted(generator.sample(range(laps // 2 * len(payments)), kills))
    lap_ends = range(len(payments), total + 1, len(payments))

    print("| Lap | Peak memory | State | Waiting | Lessons kept for undo |\n|---|---|---|---|---|")
    with apache_kafka() as broker, tempfile.TemporaryDirectory() as scratch:
        kafka, topic = broker.kafka_section(client="confluent"), broker.topic("chargebacks")
        settings["labels"]["sources"][0]["topic"] = topic
        config = write_config(Path(scratch), kafka=kafka, state={}, **settings)
        send(broker, topic, reports)
        for lap in range(laps):
            send(broker, kafka["events"], lap_of(payments, lap)[0])

        def has_read(daemon, count):
            if count == total:
                return broker.settled(kafka["group"], kafka["events"], topic)
            return 0 < daemon.metric("lag_records", topic=kafka["events"]) <= total - count

        # The last life has half of the laps, in which a leak would show.
        for born, dies in pairwise([0, *kill_at, total]):
            with RunningDaemon(config) as daemon:
                for count in [*(end for end in lap_ends if born < end < dies), dies]:
                    daemon.until(partial(has_read, daemon, count), timeout=3_000, every=1)
                    if count in lap_ends:
                        print_row(count // len(payments), daemon)
        status, published = stored_status(config), count_distinct(broker, kafka["predictions"])

    ours = status.ours
    booked = round(ours.flags + ours.false_negatives + ours.true_negatives)
    counts = {
        "events scored": (status.events, total),
        "distinct predictions": (published, total),
        "events booked or waiting": (booked + status.events_waiting, total),
        "reports read": (status.tally["labels"], len(reports)),
        "events or reports taken twice": (
            status.tally["duplicate_events"] + status.tally["duplicate_labels"],
            0,
        ),
    }
    print(f"\n{kills} kills; savings {ours.savings:.3f}")
    for name, (found, expected) in counts.items():
        print(f"{name}: {found:,} of {expected:,}")
    sys.exit(any(found != expected for found, expected in counts.values()))


if __name__ == "__main__":
    main()
