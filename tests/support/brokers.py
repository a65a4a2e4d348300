"""Brokers on loopback, and a client of the tests' own (confluent-kafka) to fill and read them."""

import json
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.support.apache_kafka.cluster import running_nodes
from tests.support.waiting import eventually

PRODUCE, FETCH, LIST_OFFSETS = 0, 1, 2
"""The numbers of these requests in Kafka's protocol."""


class Broker:
    """Any cluster that takes admin calls."""

    def __init__(self, address, replicas=1):
        self.address, self._replicas = address, replicas
        self.options = {}
        self._settings = {"bootstrap.servers": address, "log_level": 0}

    def topic(self, name="topic", partitions=1, **settings):
        """Create a topic whose name starts with `name` and is new to the cluster."""
        topic = f"{name}-{uuid.uuid4().hex[:8]}"
        self.create(topic, len(settings.get("nodes") or range(partitions)), **settings)
        return topic

    def kafka_section(self, partitions=1, **settings):
        """A [kafka] table with fresh topics and a fresh group."""
        return {
            "brokers": self.address,
            "events": self.topic("events", partitions),
            "predictions": self.topic("predictions", partitions),
            "dead_letters": self.topic("dead"),
            "group": f"group-{uuid.uuid4().hex[:8]}",
            "options": dict(self.options),
        } | settings

    def create(self, topic, partitions, config=None, nodes=None):
        """`nodes` lists the replicas of each partition."""
        placement = {"replica_assignment": nodes} if nodes else {"replication_factor": self._replicas}
        self.administer("create_topics", NewTopic(topic, partitions, config=config or {}, **placement))
        self._wait_for_leaders(topic, partitions)

    def delete(self, topic):
        self.administer("delete_topics", topic)

    def grow(self, topic, partitions):
        self.administer("create_partitions", NewPartitions(topic, partitions))
        self._wait_for_leaders(topic, partitions)

    def trim(self, topic, partition, offset):
        """Delete the records before `offset`, as retention does."""
        self.administer("delete_records", TopicPartition(topic, partition, offset))

    def replicas(self, topic, ask=None):
        """For each partition, its `leader` and the nodes that are in sync, `isrs`. `ask` names a node."""
        settings = self._settings | ({"bootstrap.servers": self.nodes[ask].address} if ask else {})
        return AdminClient(settings).list_topics(topic, 30).topics[topic].partitions

    def administer(self, method, *requests):
        for future in getattr(self._admin, method)(list(requests)).values():
            future.result(60)

    @cached_property
    def _admin(self):
        return AdminClient(self._settings)

    def _wait_for_leaders(self, topic, partitions):
        def led():
            found = self._admin.list_topics(topic, 30).topics[topic].partitions.values()
            return sum(partition.leader >= 0 for partition in found) == partitions

        eventually(led, every=0.01)

    def producer(self, **settings):
        return Producer(self._settings | {"partitioner": "murmur2_random"} | settings)

    def consumer(self, group="tests", **settings):
        defaults = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return closing(Consumer(self._settings | defaults | settings))

    def write(self, topic, records, **placement):
        """Send dicts as JSON keyed by their id, and bytes or None as they are."""
        failures = []
        producer = self.producer(**{"enable.idempotence": True, "queue.buffering.max.messages": 0})
        for record in records:
            key = None
            if isinstance(record, dict):
                key, record = str(record.get("id")), json.dumps(record)
            producer.produce(
                topic, record, key, on_delivery=lambda e, _: e and failures.append(e), **placement
            )
        assert producer.flush(120) == 0
        assert not failures

    def stream(self, kafka, laps, after_a_lap, lead=2_000):
        """Send lists of events and have all scored. The backlog is short, as the mock cluster keeps little.

        Gives what came out, as the values in the topics of predictions and lessons.
        """
        outputs = {kafka[role]: [] for role in ("predictions", "lessons") if role in kafka}
        producer = self.producer()
        with self.consumer() as consumer:
            partitions = [p for topic in outputs for p in self._partitions(consumer, topic)]
            consumer.assign([TopicPartition(p.topic, p.partition, 0) for p in partitions])

            def scored(count):
                for message in consumer.consume(10_000, 0.02):
                    outputs[message.topic()].append(message.value())
                return len(outputs[kafka["predictions"]]) >= count

            for number, events in enumerate(laps):
                before = sum(map(len, laps[:number]))
                for start in range(0, len(events), lead):
                    for event in events[start : start + lead]:
                        producer.produce(kafka["events"], json.dumps(event), str(event["id"]))
                    producer.flush()
                    eventually(partial(scored, before + start), timeout=120, every=0)
                eventually(partial(scored, before + len(events)), timeout=120, every=0)
                after_a_lap()
        return list(outputs.values())

    def messages(self, topic):
        """Everything that the topic holds now."""
        with self.consumer(**{"enable.partition.eof": True, "fetch.queue.backoff.ms": 10}) as consumer:
            unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
            found = []
            while unfinished:
                message = consumer.poll(30)
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    found.append(message)
            return found

    def read(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]

    def ends(self, topic):
        with self.consumer() as consumer:
            return [consumer.get_watermark_offsets(p, 30)[1] for p in self._partitions(consumer, topic)]

    def end(self, topic, partition):
        with self.consumer() as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition), 30)[1]

    def committed(self, group, topic):
        def ask():
            with self.consumer(group) as consumer:
                try:
                    return consumer.committed(self._partitions(consumer, topic), 30)
                except KafkaException as error:
                    # A broker can be named as the coordinator before it has heard so itself.
                    if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                        raise

        return [max(p.offset, 0) for p in eventually(ask)]

    def settled(self, group, *topics):
        """Whether the group has committed everything in these topics."""
        return all(self.committed(group, topic) == self.ends(topic) for topic in topics)

    @staticmethod
    def _partitions(consumer, topic):
        numbers = consumer.list_topics(topic, 30).topics[topic].partitions
        return [TopicPartition(topic, number) for number in sorted(numbers)]


class FaultyBroker(Broker):
    """librdkafka's mock cluster. It fails on request, and keeps only the last 5 MiB of a partition."""

    def __init__(self, process):
        super().__init__(process.stdout.readline().strip())
        self.options = {"api_version": [2, 3], "fetch_max_wait_ms": 10}
        self._process = process

    def create(self, topic, partitions):
        self._order("create", topic, partitions)

    def advertise(self, port):
        """Tell clients to come through another port."""
        self._order("advertise", port)

    @contextmanager
    def away(self):
        self._order("down")
        try:
            yield
        finally:
            self._order("up")

    def fail(self, api_key, codes):
        """Answer the next requests of one kind with these error codes."""
        self._order("fail", api_key, codes)

    def heal(self, api_key):
        self._order("heal", api_key)

    def _order(self, *words):
        print(json.dumps(words), file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n"


@contextmanager
def faulty_broker():
    command = [sys.executable, str(Path(__file__).with_name("mock_cluster.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield FaultyBroker(process)
        finally:
            process.kill()


@contextmanager
def apache_kafka(nodes=1, **options):
    """A cluster of one's own, whose nodes may be stopped and killed."""
    with running_nodes(nodes, **options) as running:
        broker = Broker(",".join(node.address for node in running), replicas=nodes)
        broker.nodes = {node.number: node for node in running}
        yield broker
