"""How soon a worker scores a partition that it takes over with millions of events waiting, on Apache Kafka.

python -m benchmarks.takeover [--waiting N] [--client NAME]
"""

import argparse
import json
import random
import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import COSTS, START


def send(broker, topic, numbers):
    """Payments a second apart. The frauds among the first bring their label, so that there is a model."""
    producer, generator = (
        broker.producer(**{"queue.buffering.max.messages": 0, "linger.ms": 50}),
        random.Random(0),
    )
    for number in numbers:
        fraud = generator.random() < 0.02
        event = {"id": number, "time": START + number, "amount": 60, "risk": generator.gauss(3 * fraud, 1)}
        producer.produce(topic, json.dumps(event | ({"label": fraud} if number < 5_000 else {})))
    producer.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=2_000_000)
    parser.add_argument("--client", default="confluent")
    count, client = vars(parser.parse_args()).values()
    with ExitStack() as stack:
        broker, folder = (
            stack.enter_context(apache_kafka()),
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
        )
        kafka = broker.kafka_section(client=client, lessons=broker.topic("lessons"))
        first, second = (write_config(folder / name, kafka=kafka, costs=COSTS, state={}) for name in "ab")
        send(broker, kafka["events"], range(count))
        with RunningDaemon(first) as owner, RunningDaemon(second) as other:
            owner.until(lambda: broker.settled(kafka["group"], kafka["events"]), timeout=3_000, every=2)
            owner, heir = (owner, other) if owner.partitions() else (other, owner)
            waiting, before = owner.metric("events_waiting"), len(heir.log())
            asked = time.monotonic()
            owner.stop()
            send(broker, kafka["events"], range(count, count + 100))
            heir.until(lambda: broker.ends(kafka["predictions"])[0] > count, timeout=3_000)
            scored = time.monotonic() - asked
            heir.until(heir.partitions, timeout=3_000, every=0.5)
            rebuilt = time.monotonic() - asked
            heir.until(lambda: broker.settled(kafka["group"], kafka["events"]), every=0.5)
            print(*re.findall(r"reading [\d,]+ records again", heir.log()[before:]))
            print(f"events waiting: {waiting:,.0f} before, {heir.metric('events_waiting'):,.0f} after")
            print(f"from the owner's SIGTERM: first prediction {scored:.1f} s, rebuilt {rebuilt:.0f} s")
            print(f"predictions: {broker.ends(kafka['predictions'])[0]:,} for {count + 100:,} events")


if __name__ == "__main__":
    main()
