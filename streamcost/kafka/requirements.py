"""What the topics must be like, and what the user must be allowed to do with them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import TypeVar

from streamcost.config import Config
from streamcost.config.duration import Duration
from streamcost.errors import ConfigError, TransportError
from streamcost.kafka.clients.base import Admin, Client, RetriableError, Topic

log = logging.getLogger(__name__)

PATIENCE = 5.0
RETRY_SECONDS = 0.5

Answer = TypeVar("Answer")

_LOSS = "a partition that moves to another worker would lose"


def check_partitions(config: Config, topics: Mapping[str, Topic]) -> None:
    """Refuse topics that a group cannot share."""
    if config.kafka is None or config.kafka.lessons is None:
        return
    sizes = {name: len(topic.leaders) for name, topic in topics.items()}
    events, lessons = config.kafka.events, config.kafka.lessons
    if sizes[lessons] != 1:
        raise ConfigError(
            f"kafka.lessons: {lessons!r} has {sizes[lessons]} partitions; it needs exactly one, "
            "so that every worker learns in the same order"
        )
    for name, handling in config.handlings.items():
        key = f"actions.{name}" if config.actions else "decision"
        if (flags := handling.max_flags) and flags < sizes[events]:
            raise ConfigError(
                f"{key}.max_flags: a group divides its {flags} among {sizes[events]} partitions, "
                f"so some could never flag; allow more flags over a longer {key}.per, or use max_flag_rate"
            )
    for topic in config.label_topics:
        if sizes[topic] != sizes[events]:
            raise ConfigError(
                f"labels.sources: {topic!r} has {sizes[topic]} partitions, {events!r} has {sizes[events]}; "
                "in a group they need the same number, since a worker reads the same partitions of each"
            )


def check_rights(config: Config, client: Client, topics: Mapping[str, Topic]) -> None:
    """Refuse a user whom the ACLs would stop. A right that the broker says nothing about is presumed."""
    kafka = config.require_kafka()
    lessons = [kafka.lessons] if kafka.lessons else []
    needs = {
        "READ": [kafka.events, *config.label_topics, *lessons],
        "WRITE": [kafka.predictions, kafka.dead_letters, *lessons, *[kafka.events] * config.http.ingest],
    }
    missing = [
        f"{operation} on the topic {name!r}"
        for operation, names in needs.items()
        for name in dict.fromkeys(names)
        if (allowed := topics[name].operations) is not None and operation not in allowed
    ]
    group_operations = _ask_admin(client, "access to the group", lambda admin: admin.group_operations())
    if group_operations is not None and "READ" not in group_operations:
        right = f"READ on the group {config.consumer_group!r}"
        if lessons:
            missing.append(right)
        else:
            log.warning("this user lacks %s: the daemon runs, but lag monitors will not see it", right)
    if missing:
        raise ConfigError(f"Kafka's ACLs do not give this user {', '.join(missing)}")


def check_retention(config: Config, client: Client) -> None:
    """Warn of topics from which a group could not rebuild a partition's waiting events.

    A single daemon keeps those on its own disk, and so needs nothing of the kind.
    """
    kafka = config.require_kafka()
    if kafka.lessons is None:
        return
    inputs = [kafka.events, *config.label_topics]
    topics = [*inputs, kafka.lessons]
    settings = _ask_admin(client, "retention", lambda admin: {t: admin.topic_settings(t) for t in topics})
    if settings is None:
        return
    if "compact" in settings[kafka.lessons].get("cleanup.policy", ""):
        raise ConfigError(
            f"kafka.lessons: {kafka.lessons!r} is compacted, so Kafka would refuse lessons, "
            "which have no key; give it cleanup.policy=delete"
        )
    for topic in inputs:
        for risk in _risks(settings[topic], config.labels.wait):
            log.warning("the topic %r %s", topic, risk)
    if 0 <= (kept := int(settings[kafka.lessons].get("retention.ms", -1)) / 1000) < config.labels.wait:
        log.warning(
            "the topic %r keeps records for %s, but labels.wait is %s, so a new worker would take older "
            "flags for passes; raise retention.ms",
            kafka.lessons,
            Duration(kept),
            config.labels.wait,
        )
    if hidden := [topic for topic, found in settings.items() if not found]:
        log.warning(
            "the retention of %s was not checked: reading a topic's settings takes DESCRIBE_CONFIGS on it",
            ", ".join(map(repr, hidden)),
        )


def _risks(settings: Mapping[str, str], wait: Duration) -> Iterator[str]:
    policy = settings.get("cleanup.policy", "")
    if "compact" in policy:
        yield (
            f"is compacted, so {_LOSS} the waiting records whose key has come again; "
            "give it cleanup.policy=delete"
        )
    if "delete" not in policy:
        return  # Kafka then ignores both limits.
    # Either limit is -1 where there is none.
    if 0 <= (seconds := int(settings.get("retention.ms", -1)) / 1000) < wait:
        yield (
            f"keeps records for {Duration(seconds)}, but labels.wait is {wait}, so {_LOSS} "
            "its older waiting records; raise retention.ms, or shorten the wait"
        )
    if (size := int(settings.get("retention.bytes", -1))) >= 0:
        yield (
            f"keeps only {size:,} bytes of a partition (retention.bytes). If more arrives within "
            f"labels.wait, which is {wait}, {_LOSS} its older waiting records"
        )


class RetentionCheck(threading.Thread):
    """Runs `check_retention` beside a worker, so that a broker that is away holds up nothing.

    Start it once the topics are known to exist, since a missing topic looks like one with hidden settings.
    """

    def __init__(self, config: Config, client: Client) -> None:
        super().__init__(name="retention", daemon=True)
        self._config, self._client = config, client
        self._refusal: ConfigError | None = None

    def run(self) -> None:
        try:
            check_retention(self._config, self._client)
        except ConfigError as error:
            self._refusal = error

    def raise_if_refused(self) -> None:
        if self._refusal is not None:
            raise self._refusal


def patiently(ask: Callable[[], Answer]) -> Answer:
    """Ask until Kafka answers. On a new cluster, for one, a group's coordinator takes a moment to appear."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return ask()
        except RetriableError as error:
            if time.monotonic() > deadline:
                raise TransportError(f"Kafka does not answer: {error}") from error
            time.sleep(RETRY_SECONDS)


def _ask_admin(client: Client, subject: str, ask: Callable[[Admin], Answer]) -> Answer | None:
    """None, with a warning, if there is no answer: some brokers serve a worker well, but not these calls."""

    def ask_once() -> Answer:
        with closing(client.admin()) as admin:
            return ask(admin)

    try:
        return patiently(ask_once)
    except TransportError as error:
        log.warning("%s was not checked. %s", subject, error)
        return None
