"""`make kafka`: Apache Kafka on loopback, with the example config's topics, until Ctrl-C."""

import argparse
import os
import shlex
import signal
import socket
import sys
import tempfile
from pathlib import Path

from kafka import KafkaAdminClient, errors
from kafka.admin import NewTopic

from streamcost.config import load_config
from streamcost.demo import simulator
from tests.support.apache_kafka.cluster import running_nodes
from tests.support.apache_kafka.jars import java, missing_programs
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[3] / "config" / "fraud.toml"
NEEDS = (
    "Apache Kafka needs Java 17 or newer, and Maven to fetch it. "
    "On Debian or Ubuntu: apt-get install default-jre-headless maven"
)

INSTRUCTIONS = """
Apache Kafka is at {address}, with the topics {topics}.
Paste each of these into a terminal of its own.

1. Run the daemon. Its metrics are at http://127.0.0.1:9464/metrics.

    {streamcost} run {config}

2. Feed it simulated payments, with labels that come late. This takes two and a half minutes.

    {python} -m streamcost.demo --rate 200 | {streamcost} feed {config} - --topic {events}

3. Watch the predictions, with Kafka's own console consumer.

    {consumer}

Stop those first. Ctrl-C here then stops Kafka, and deletes its records, that config and the daemon's state.
"""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.apache_kafka", description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="default: %(default)s")
    port = parser.parse_args().port
    if missing := missing_programs():
        sys.exit(f"Cannot find {' or '.join(missing)} on the PATH. {NEEDS}")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        sys.exit(
            f"Port {port} is taken, or cannot be used ({os.strerror(error.errno).lower()}).\n"
            "Stop what listens there, or choose another: make kafka KAFKA_PORT=9192"
        )

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, interrupt)
    print("Starting Apache Kafka. The first time, Maven downloads it.", flush=True)
    try:
        serve(port)
    except KeyboardInterrupt:
        print("\nKafka has stopped.")
    except (AssertionError, RuntimeError) as error:
        sys.exit(f"{error}\nKafka did not start. {NEEDS}")


def interrupt(*_):
    """Only once, so that a second Ctrl-C does not cut the cleaning up short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def serve(port):
    example = load_config(EXAMPLE)
    kafka = example.kafka
    topics = [kafka.events, *example.labels.topics, kafka.predictions, kafka.dead_letters]
    # The state goes when the records do: kept, it would find its topics made anew at the next start.
    with tempfile.TemporaryDirectory(prefix="streamcost-") as folder, running_nodes(port=port) as (node,):
        with KafkaAdminClient(bootstrap_servers=node.address) as admin:
            admin.create_topics([NewTopic(topic, 1, 1) for topic in topics])
            eventually(lambda: has_coordinator(admin))
        config = Path(folder, "stream.toml")
        config.write_text(
            f'{simulator.CONFIG}\n[kafka]\nbrokers = "{node.address}"\nevents = "{kafka.events}"\n'
            f'predictions = "{kafka.predictions}"\ndead_letters = "{kafka.dead_letters}"\n'
        )
        reading = ["--bootstrap-server", node.address, "--topic", kafka.predictions, "--from-beginning"]
        instructions = INSTRUCTIONS.format(
            address=node.address,
            topics=", ".join(topics),
            events=kafka.events,
            config=shlex.quote(str(config)),
            python=shlex.quote(sys.executable),
            streamcost=shlex.quote(str(Path(sys.executable).with_name("streamcost"))),
            consumer=shlex.join(java("org.apache.kafka.tools.consumer.ConsoleConsumer", *reading)),
        )
        print(instructions, end="", flush=True)
        signal.pause()


def has_coordinator(admin):
    """Kafka makes its topic of offsets when it is first asked. A daemon that came earlier would warn."""
    try:
        admin.list_group_offsets("anyone")
    except errors.RetriableError:
        return False
    return True


if __name__ == "__main__":
    main()
