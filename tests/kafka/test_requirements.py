"""What `check` and a worker's start say about the topics' retention."""

from argparse import Namespace

import pytest

from streamcost.cli import check
from streamcost.errors import ConfigError
from tests.support.daemon import RunningDaemon, write_config
from tests.support.group import Group

DAY_MS = 86_400_000


def topics_warned_of(caplog):
    """The rest of each warning, by the first word of its topic's name."""
    warnings = [message.split("'", 2) for message in caplog.messages if message.startswith("the topic '")]
    return [(topic.split("-")[0], rest) for _, topic, rest in warnings]


def test_check_warns_a_group_of_topics_that_forget_too_soon(broker, client, tmp_path, caplog):
    settings = {
        "short": {"retention.ms": 7 * DAY_MS},
        "small": {"retention.ms": -1, "retention.bytes": 5_000_000},
        "compacted": {"cleanup.policy": "compact", "retention.ms": DAY_MS},
        "long": {"retention.ms": 31 * DAY_MS},
        "endless": {"retention.ms": -1},
    }
    events, *sources = (broker.topic(name, config=config) for name, config in settings.items())
    labels = {"wait": "30d", "silence": "drop", "sources": [{"topic": topic} for topic in sources]}
    kafka = broker.kafka_section(client=client, events=events)

    check.main(Namespace(config=write_config(tmp_path, kafka=kafka, labels=labels)))
    assert topics_warned_of(caplog) == []  # A single daemon has its waiting events on its disk.

    kafka["lessons"] = broker.topic("lessons", config={"retention.ms": DAY_MS})
    check.main(Namespace(config=write_config(tmp_path, kafka=kafka, labels=labels)))
    assert [topic for topic, _ in topics_warned_of(caplog)] == ["short", "small", "compacted", "lessons"]
    warnings = dict(topics_warned_of(caplog))
    assert "keeps records for 7d, but labels.wait is 30d" in warnings["short"]
    assert "keeps only 5,000,000 bytes" in warnings["small"]
    assert "is compacted" in warnings["compacted"]


def test_a_compacted_topic_of_lessons_is_refused(broker, client, tmp_path, stack):
    group = Group(broker, tmp_path, stack, client, partitions=1)
    group.kafka["lessons"] = broker.topic("lessons", config={"cleanup.policy": "compact,delete"})
    refusal = f"{group.kafka['lessons']!r} is compacted"
    with pytest.raises(ConfigError, match=refusal):
        check.main(Namespace(config=group.config("a")))
    status, log = group.start("a").failure()
    assert status == 2
    assert refusal in log


def test_a_worker_warns_of_a_short_retention_and_goes_on(broker, client, tmp_path, stack):
    group = Group(broker, tmp_path, stack, client, partitions=1)
    group.labels = broker.topic("labels", config={"retention.ms": 7 * DAY_MS})
    worker = group.start("a")
    worker.until(lambda: worker.partitions() and f"{group.labels!r} keeps records for 7d" in worker.log())
    worker.stop()


def test_a_worker_starts_while_the_broker_is_away_and_runs_where_settings_are_not_shown(
    faulty, client, tmp_path, stack
):
    kafka = faulty.kafka_section(client=client, lessons=faulty.topic("lessons"))
    with faulty.away():
        worker = stack.enter_context(RunningDaemon(write_config(tmp_path, kafka=kafka)))
        worker.until(lambda: "Kafka is away" in worker.request("/readyz")[1])
    worker.until(lambda: worker.is_ready() and "was not checked" in worker.log())
