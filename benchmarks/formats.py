"""The CPU time of `streamcost run` on the same card payments as JSON and as Avro, through Apache Kafka.

python -m benchmarks.formats FOLDER [--events N] [--turns N] [--clients kafka-python confluent] [--protobuf]

Start-up is included. It exits with 1 if Avro takes more than 1.5 times the CPU of JSON.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import fastavro
import msgspec
import pyarrow as pa
import pyarrow.parquet

from benchmarks.speed import in_turns, row
from benchmarks.through_kafka import cpu_seconds_at_exit
from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import COSTS
from tests.support.registry import running_registry
from tests.support.schemas import avro, message_class, record_of

MOST_RATIO = 1.5
CLIENTS = ("kafka-python", "confluent")


def read_events(path, count):
    """The events, and each field's type. A 32-bit float has the few digits that JSON would give it."""
    table = pyarrow.parquet.read_table(path).slice(0, count)
    types, columns = {}, {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        types[name] = "long" if pa.types.is_integer(column.type) else str(column.type)
        columns[name] = column.cast(pa.string()).cast(pa.float64()) if types[name] == "float" else column
    return pa.table(columns).to_pylist(), types


def avro_writer(registry, types):
    schema = record_of(**types)
    frame, parsed = registry.add(schema), fastavro.parse_schema(schema)
    return lambda event: frame + avro(parsed, event)


def protobuf_writer(registry, types):
    fields = (f"{t.replace('long', 'int64')} {name} = {n};" for n, (name, t) in enumerate(types.items(), 1))
    schema = f'syntax = "proto3"; message Event {{ {" ".join(fields)} }}'
    frame, message = registry.add(schema, "PROTOBUF") + b"\0", message_class(schema, "Event")
    return lambda event: frame + message(**event).SerializeToString()


def cpu_seconds(broker, registry, client, topics, count, name):
    kafka = broker.kafka_section(client=client, events=topics[name])
    settings = {} if name == "JSON" else {"schema_registry": registry.url}
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), kafka=kafka, costs=COSTS, input=settings, state={})
        with RunningDaemon(config) as daemon:
            daemon.until(lambda: broker.end(kafka["predictions"], 0) >= count, timeout=3_600, every=0.5)
            return (cpu_seconds_at_exit(daemon.process),)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, help="default: all")
    parser.add_argument("--turns", type=int, default=3, help="of each format; the median counts")
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=CLIENTS)
    parser.add_argument("--protobuf", action="store_true", help="measure that too")
    arguments = parser.parse_args()
    events, types = read_events(arguments.folder / "cards.parquet", arguments.events)
    row("Client", "Format", f"CPU for {len(events):,} events", "Against JSON")
    row(*["---"] * 4)
    is_too_slow = False
    with apache_kafka() as broker, running_registry() as registry:
        writers = {
            "JSON": msgspec.json.encode,
            "Avro": avro_writer(registry, types),
            "Avro, every field nullable": avro_writer(registry, {n: ["null", t] for n, t in types.items()}),
        } | ({"Protobuf": protobuf_writer(registry, types)} if arguments.protobuf else {})
        topics = {name: broker.topic("events") for name in writers}
        for name, write in writers.items():
            broker.write(topics[name], map(write, events))
        for client in arguments.clients:
            measure = partial(cpu_seconds, broker, registry, client, topics, len(events))
            used = in_turns(measure, writers, arguments.turns)
            for name, (seconds,) in used.items():
                ratio = seconds / used["JSON"][0]
                row(client, name, f"{seconds:.1f} s", f"{ratio:.2f}")
                is_too_slow |= name.startswith("Avro") and ratio > MOST_RATIO
    return int(is_too_slow)


if __name__ == "__main__":
    sys.exit(main())
