"""A single daemon's Kafka transport, driven by the test in place of the loop."""

from contextlib import closing

from streamcost.config import parse_config
from streamcost.engine import Outputs
from streamcost.events.batch import Batch
from streamcost.events.records import Prediction
from streamcost.kafka.transport import KafkaTransport
from tests.support.daemon import as_toml
from tests.support.waiting import eventually


def opened(kafka, positions=None, **sections):
    link = KafkaTransport(parse_config(as_toml({"kafka": kafka, **sections})))
    link.start(positions or {})
    return closing(link)


def take(link, count):
    """At least so many records, as one batch."""
    batches = []
    eventually(lambda: batches.append(link.poll(0.05)) or sum(map(len, batches)) >= count, every=0)
    return Batch.concatenate(batches)


def poll_until(link, condition):
    """Poll, expecting no records."""

    def probe():
        assert not link.poll(0.05)
        return condition()

    eventually(probe, every=0)


def flush(link):
    eventually(lambda: link.flush(0.05), every=0)


def ids(batch):
    return batch.ids.tolist()


def numbered(numbers, **fields):
    return [{"id": number, **fields} for number in numbers]


def predictions(numbers, dead_letters=()):
    made = [Prediction(number, False, 0.5, 0.0, True, "cost", 0, False, "test") for number in numbers]
    return Outputs(predictions=made, dead_letters=list(dead_letters))
