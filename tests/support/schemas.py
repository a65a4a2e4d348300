"""Short ways to write Avro and Protobuf, and to read them as the daemon does."""

from io import BytesIO

import fastavro
from google.protobuf.message_factory import GetMessageClass

from streamcost.config import parse_config
from streamcost.events.records import Record
from streamcost.kafka.backlog import Backlog
from streamcost.kafka.clients.base import TopicPartition
from streamcost.schemas.protobuf_files import compile_schema
from tests.support.daemon import as_toml
from tests.support.payments import COSTS
from tests.support.waiting import eventually

PARTITION = TopicPartition("events", 0)


def record_of(name="Event", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def avro(schema, value):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def message_class(text, name, imports=None):
    return GetMessageClass(compile_schema(text, imports or {})[1].FindMessageTypeByName(name))


def config_for(registry, **sections):
    settings = {"schema_registry": registry.url} | sections.pop("input", {})
    return parse_config(as_toml({"input": settings, "costs": COSTS, **sections}))


def kafka_records(values, **parts):
    return [Record(str(PARTITION), n, value, in_kafka=True, **parts) for n, value in enumerate(values)]


def settled(backlog):
    """What it releases once it has every schema."""
    eventually(lambda: backlog.add({}) or not backlog.is_stalled, every=0)
    return backlog.release([])


def decoded(config, records):
    backlog = Backlog(config)
    backlog.add({PARTITION: records})
    return settled(backlog)
