"""Kills the daemon again and again while Apache Kafka freezes and crashes; compares with an unbroken run.

python -m benchmarks.kills
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.support.brokers import apache_kafka
from tests.support.daemon import write_config
from tests.support.kills import cut, run_with_kills, stored_status
from tests.support.payments import COSTS, differences, payments, replayed, with_late_labels, write_lines

EVENTS = 8_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--client", choices=["kafka-python", "confluent"], default="kafka-python")
    arguments = parser.parse_args()

    records = list(with_late_labels(payments(EVENTS, arguments.seed), delay=150))
    with apache_kafka() as broker, tempfile.TemporaryDirectory() as folder:
        kafka = broker.kafka_section(client=arguments.client)
        config = write_config(Path(folder), kafka=kafka, costs=COSTS, state={"checkpoint_every": "10ms"})
        batches = [{kafka["events"]: part} for part in cut(records, arguments.kills)]
        faults = run_with_kills(broker, config, batches, arguments.seed, node=broker.nodes[1])
        predictions, status = broker.read(kafka["predictions"]), stored_status(config)
        wrong = differences(predictions, replayed(config, write_lines(Path(folder, "all.jsonl"), records)))

    labels_off = abs(status.tally["labels"] - EVENTS) + status.tally["duplicate_labels"]
    print(f"{arguments.kills} kills, {EVENTS:,} events, {arguments.client}")
    print(f"the broker froze {faults['freeze']} times and crashed {faults['crash']} times")
    print(f"predictions lost or changed: {len(wrong)}")
    print(f"predictions repeated: {len(predictions) - len({p['id'] for p in predictions})}")
    print(f"labels lost or taken twice: {labels_off}")
    sys.exit(bool(wrong or labels_off))


if __name__ == "__main__":
    main()
