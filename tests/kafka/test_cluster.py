"""Three brokers that stop, die and freeze. Both clients go through each fault together, to save time."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from streamcost.errors import GapError
from streamcost.kafka.clients.base import InvalidOffsetError, Position, TopicPartition
from streamcost.kafka.positions import saved_position
from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import COSTS, differences, payments, replayed, write_lines
from tests.support.transport import ids, numbered, opened, take
from tests.support.waiting import eventually

CLIENTS = ("kafka-python", "confluent")

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def three_brokers(_java):
    with apache_kafka(3) as cluster:
        # Kafka makes its topic of offsets at the first use, and needs all three brokers for that.
        cluster.committed("anyone", cluster.topic())
        yield cluster


@pytest.fixture
def cluster(three_brokers):
    for node in three_brokers.nodes.values():
        node.ensure_serving()
    return three_brokers


class Scorer(RunningDaemon):
    """A daemon with a group and a topic of predictions to itself."""

    def __init__(self, cluster, folder, client, events, prediction_nodes=None):
        self.predictions = cluster.topic("predictions", nodes=prediction_nodes)
        self.group = f"group-{self.predictions}"
        kafka = {"brokers": cluster.address, "client": client, "group": self.group, "events": events}
        kafka |= {"predictions": self.predictions, "dead_letters": cluster.topic("dead")}
        self.config = write_config(folder / self.group, kafka=kafka, costs=COSTS)

    def start(self):
        super().__init__(self.config)
        return self

    def wait_until_scored(self, count):
        self.until(lambda: self.metric("events_total") >= count, every=0.2)


@contextmanager
def steady_payments(cluster, topic):
    """Gives the list of those that Kafka has acknowledged so far."""
    written, done, source = [], threading.Event(), payments(1_000_000)

    def write():
        while not done.wait(0.2):
            cluster.write(topic, batch := list(itertools.islice(source, 10)))
            written.extend(batch)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield written
        finally:
            done.set()
        writing.result()


def wait_for_leader(cluster, topic, partition, leader):
    eventually(lambda: cluster.replicas(topic)[partition].leader == leader, every=0.2)


def test_a_rolling_restart_and_a_killed_leader_lose_nothing(cluster, stack, tmp_path):
    events = cluster.topic("events", config={"min.insync.replicas": "2"})
    scorers = [stack.enter_context(Scorer(cluster, tmp_path, c, events).start()) for c in CLIENTS]
    topics = [events, *(scorer.predictions for scorer in scorers)]

    def scoring_goes_on():
        count = len(written) + 20  # More than were on their way.
        for scorer in scorers:
            scorer.wait_until_scored(count)

    with steady_payments(cluster, events) as written:
        scoring_goes_on()
        for node in cluster.nodes.values():
            node.stop()
            node.ensure_serving()
            eventually(lambda: all(len(cluster.replicas(t)[0].isrs) == 3 for t in topics), every=0.2)
            scoring_goes_on()
        cluster.nodes[cluster.replicas(events)[0].leader].kill()
        scoring_goes_on()

    expected = replayed(scorers[0].config, write_lines(tmp_path / "all.jsonl", written))
    for scorer in scorers:
        scorer.until(lambda: cluster.settled(scorer.group, events))  # noqa: B023
        assert scorer.metric("events_total") == len(written)
        scorer.stop()
        assert "Connection lost" not in scorer.log(), "the library's own log is not ours"
        assert differences(cluster.read(scorer.predictions), expected) == []


def test_it_waits_for_a_partition_without_a_leader_and_serves_the_others(cluster, stack, tmp_path):
    # Node 2 has the only replica of partition 1: of the events, and for two daemons of the predictions too.
    node, events = cluster.nodes[2], cluster.topic("events", nodes=[[1], [2]])
    whole_output = [Scorer(cluster, tmp_path, client, events, [[1], [3]]) for client in CLIENTS]
    half_output = [Scorer(cluster, tmp_path, client, events, [[1], [2]]) for client in CLIENTS]
    scorers, source, written = whole_output + half_output, payments(1_000), []

    def write(partition):
        cluster.write(events, batch := list(itertools.islice(source, 50)), partition=partition)
        written.extend(event["id"] for event in batch)

    def partition_0_is_served(unreadable, outages):
        published = {scorer: cluster.end(scorer.predictions, 0) for scorer in scorers}
        write(0)
        for scorer in scorers:
            scorer.wait_until_scored(len(written) - unreadable)
            scorer.until(lambda: cluster.end(scorer.predictions, 0) > published[scorer])  # noqa: B023
            scorer.until(lambda: scorer.log().count(f"{events}[1] has no leader") >= outages)  # noqa: B023
            scorer.until(scorer.is_ready)

    def all_catch_up():
        node.ensure_serving()
        wait_for_leader(cluster, events, 1, node.number)
        write(1)
        for scorer in scorers:
            scorer.until(lambda: cluster.settled(scorer.group, events))  # noqa: B023
            assert scorer.metric("events_total") == len(written)
            assert {prediction["id"] for prediction in cluster.read(scorer.predictions)} == set(written)

    write(1)
    node.stop()
    for scorer in scorers:
        stack.enter_context(scorer.start())
    partition_0_is_served(unreadable=50, outages=1)
    all_catch_up()

    node.kill()
    wait_for_leader(cluster, events, 1, -1)
    partition_0_is_served(unreadable=0, outages=2)
    all_catch_up()
    for scorer in scorers:
        assert "cannot reach Kafka" not in scorer.log(), "it was ready throughout"


def test_after_an_unclean_election_it_goes_on_from_where_the_log_diverged(cluster, stack, monkeypatch):
    unclean = {"unclean.leader.election.enable": "true"}
    events = cluster.topic("events", nodes=[[1, 2]] * 3, config=unclean)
    never_frozen = f"{cluster.nodes[1].address},{cluster.nodes[3].address}"
    sections = [cluster.kafka_section(client=c, events=events, brokers=never_frozen) for c in CLIENTS]

    def write(partition, numbers):
        cluster.write(events, numbered(f"{partition}-{number}" for number in numbers), partition=partition)

    # Node 2 has offsets 0 to 4 of each partition. Only node 1 gets 5 to 9, and dies once they have been read.
    for partition in range(3):
        write(partition, range(5))
    with cluster.nodes[2].frozen():
        eventually(lambda: all(p.isrs == [1] for p in cluster.replicas(events, ask=1).values()), every=0.2)
        for partition in range(3):
            write(partition, range(5, 10))
        running = [stack.enter_context(opened(kafka)) for kafka in sections]
        for link in running:
            take(link, 30)
        cluster.nodes[1].kill()
    for partition in range(3):
        wait_for_leader(cluster, events, partition, 2)
    # Partition 0 grows past the offset that was reached, so only the leader epoch shows what happened.
    write(0, range(105, 115))
    write(1, range(105, 107))
    write(2, range(105, 107))
    expected = [f"{p}-{n}" for p, end in enumerate([115, 107, 107]) for n in range(105, end)]
    consent = ",".join(f"{events}[{partition}]@10" for partition in range(3))

    def assert_refuses(link):
        with pytest.raises(GapError) as refusal:
            take(link, 1)
        assert str(refusal.value).count("lost its records from 5 on") == 3
        assert f"STREAMCOST_ACCEPT_GAPS='{consent}'" in str(refusal.value)

    for kafka, link in zip(sections, running, strict=True):
        assert_refuses(link)
        with opened(kafka, link.positions()) as restarted:
            assert_refuses(restarted)
        # A partition that had no leader at the start comes to a consumer that knows its topic already.
        grown, other = TopicPartition(events, 0), TopicPartition(events, 1)
        with closing(link.client.consumer()) as consumer:
            consumer.add({other: Position(6)})
            eventually(lambda: consumer.poll(0.1, 10))
            consumer.add({grown: saved_position(link.positions(), grown, 0)})
            with pytest.raises(InvalidOffsetError) as refusal:
                eventually(lambda: consumer.poll(0.1, 10))
            assert refusal.value.refused == {grown: 5}, kafka["client"]
    monkeypatch.setenv("STREAMCOST_ACCEPT_GAPS", consent)
    for kafka, link in zip(sections, running, strict=True):
        with opened(kafka, link.positions()) as restarted:
            assert sorted(ids(take(restarted, len(expected)))) == expected
