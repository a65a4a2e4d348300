"""The default client: kafka-python."""

import logging
import struct
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.subscription_state import AsyncConsumerRebalanceListener
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.net.compat import KafkaNetClient

from streamcost.config.settings import KafkaSettings
from streamcost.errors import ConfigError
from streamcost.events.records import Record
from streamcost.kafka.client import (
    REQUEST_TIMEOUT,
    BrokerAwayError,
    Commit,
    Failure,
    Listener,
    Message,
    OutOfRangeError,
    Partition,
    SeatLostError,
)
from streamcost.kafka.options import broker_list, checked_options, for_kafka_python
from streamcost.transport import TransportError

TIMEOUT_MS = int(REQUEST_TIMEOUT * 1000)

_DEFAULTS = {
    "allow_auto_create_topics": False,
    "auto_offset_reset": "none",
    "batch_size": 131_072,
    "bootstrap_timeout_ms": TIMEOUT_MS,
    "client_id": "streamcost",
    "enable_auto_commit": False,
    "enable_idempotence": True,
    # A broker has one fetch open at a time, so a wait for a quiet partition holds up the busy ones.
    "fetch_max_wait_ms": 25,
    "isolation_level": "read_committed",
    "max_block_ms": TIMEOUT_MS,
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 1000,
    "session_timeout_ms": 20_000,
}


_PASSING = (
    errors.RetriableError, errors.CommitFailedError, errors.IllegalGenerationError,
    errors.RebalanceInProgressError, errors.UnknownMemberIdError,
)  # fmt: skip


class PythonClient(logging.Handler):
    def __init__(self, settings: KafkaSettings, group: str) -> None:
        super().__init__(logging.WARNING)
        known = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
        self._options = _DEFAULTS | for_kafka_python(checked_options(settings), known)
        self._instance = self._options.pop("group_instance_id", None)
        self._options["bootstrap_servers"] = broker_list(settings)
        self._group = group
        self.complaint = ""
        # The library logs each attempt to reconnect, and when debugging, the records' contents.
        logger = logging.getLogger("kafka")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == "%s: Connection lost: %s" and isinstance(record.args, tuple):
            self.complaint = str(record.args[1])

    def consumer(self) -> "_Consumer":
        return _Consumer(self._make(KafkaConsumer))

    def producer(self) -> "_Producer":
        return _Producer(self._make(KafkaProducer))

    def inspector(self, topics: Collection[str]) -> "_Inspector":
        return _Inspector(self._make(KafkaConsumer, group_id=self._group, metadata_max_age_ms=2000), topics)

    def member(self, topic: str, listener: Listener) -> "_Member":
        assignor = CooperativeStickyAssignor()
        consumer = self._make(
            KafkaConsumer,
            group_id=self._group,
            group_instance_id=self._instance,
            metadata_max_age_ms=5000,
            partition_assignment_strategy=[assignor],
        )
        consumer.subscribe([topic], listener=_Rebalances(consumer, assignor, listener))
        return _Member(consumer)

    def _make(self, kind: Any, **overrides: Any) -> Any:
        options = {name: value for name, value in self._options.items() if name in kind.DEFAULT_CONFIG}
        with _translated_errors():
            try:
                return kind(**options | overrides, kafka_client=_connected)
            except errors.KafkaTimeoutError:
                if "SaslAuthenticationFailed" in self.complaint or "UnsupportedSasl" in self.complaint:
                    raise TransportError(f"Kafka refused: {self.complaint}") from None
                raise
            except (errors.KafkaConfigurationError, RuntimeError, TypeError, ValueError) as error:
                raise ConfigError(f"kafka.options: {error}") from error


def _connected(**options: Any) -> Any:
    """Left to itself, the library may wait for a broker without end, or give up and leave a thread behind."""
    network = KafkaNetClient(**options)
    try:
        network.check_version(timeout_ms=options["bootstrap_timeout_ms"])
    except errors.KafkaError:
        network.close()
        raise
    return network


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise OutOfRangeError from error
    except errors.UnsupportedCodecError as error:
        raise TransportError(
            f'{error}. Install kafka-python[lz4,snappy,zstd], or set kafka.client = "confluent"'
        ) from error
    except errors.KafkaError as error:
        if _passing(error):
            raise BrokerAwayError(str(error)) from error
        raise TransportError(f"Kafka refused: {error}") from error


def _passing(error: BaseException) -> bool:
    return isinstance(error, _PASSING)


def _offsets_of(commits: Mapping[Partition, Commit]) -> dict[Any, Any]:
    return {TopicPartition(*p): OffsetAndMetadata(c.offset, c.note, -1) for p, c in commits.items()}


def _close_consumer(consumer: Any) -> None:
    with suppress(errors.KafkaError):
        consumer.close(autocommit=False, timeout_ms=1000)


class _Consumer:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def add(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign([*self._consumer.assignment(), *map(TopicPartition._make, offsets)])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def remove(self, partitions: Collection[Partition]) -> None:
        self._consumer.assign(list(self._consumer.assignment().difference(partitions)))

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(TopicPartition(*partition))

    def poll(self, timeout: float, limit: int) -> dict[Partition, list[Record]]:
        with _translated_errors():
            fetched = self._consumer.poll(timeout * 1000, limit)
        batches = {}
        for key, messages in fetched.items():
            partition = Partition(*key)
            source = str(partition)
            batches[partition] = [
                Record(source, m.offset, m.value, m.timestamp / 1000 if (m.timestamp or 0) > 0 else None)
                for m in messages
            ]
        return batches

    def position(self, partition: Partition) -> int | None:
        with _translated_errors():
            position: int | None = self._consumer.position(TopicPartition(*partition), timeout_ms=0)
        return position

    def close(self) -> None:
        _close_consumer(self._consumer)


class _Producer:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._open: deque[tuple[Any, Message]] = deque()
        self.failures: list[Failure] = []

    def send(self, message: Message) -> None:
        if self.failures:  # Otherwise each message might wait for metadata in turn.
            self.failures.append(self.failures[-1]._replace(message=message))
            return
        try:
            self._open.append((self._producer.send(message.topic, message.value, message.key), message))
        except errors.KafkaError as error:
            self.failures.append(Failure(message, str(error), _passing(error)))

    def wait(self, timeout: float, leave: int) -> bool:
        # The library's flush() returns normally when sends have failed, so each future is looked at.
        deadline = time.monotonic() + timeout
        while self._open:
            future, message = self._open[0]
            if future.is_done:
                self._open.popleft()
                if future.exception is not None:
                    self.failures.append(Failure(message, str(future.exception), _passing(future.exception)))
            elif len(self._open) > leave and (left := deadline - time.monotonic()) > 0:
                with suppress(errors.KafkaError):
                    future.get(left)
            else:
                break
        return len(self._open) <= leave

    def close(self) -> None:
        # Its close() begins with a flush, and leaves the thread running if that times out.
        self._producer.flush = lambda timeout: None
        self._producer.close(timeout=0)


class _Inspector:
    def __init__(self, consumer: Any, topics: Collection[str]) -> None:
        self._consumer = consumer
        # It never polls. The assignment makes it keep these topics' metadata fresh.
        consumer.assign([TopicPartition(topic, 0) for topic in topics])

    def partitions(self, topic: str) -> list[Partition]:
        with _translated_errors():
            return [Partition(topic, number) for number in sorted(self._consumer.partitions_for_topic(topic))]

    def beginnings(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._ask(self._consumer.beginning_offsets, [TopicPartition(*p) for p in partitions])

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._ask(self._consumer.end_offsets, [TopicPartition(*p) for p in partitions])

    def offsets_at(self, partitions: Collection[Partition], time: float) -> dict[Partition, int]:
        times = {TopicPartition(*partition): max(0, int(time * 1000)) for partition in partitions}
        return {p: found.offset for p, found in self._ask(self._consumer.offsets_for_times, times).items()}

    def _ask(self, question: Any, subject: object) -> dict[Partition, Any]:
        with _translated_errors():
            answers = question(subject, timeout_ms=TIMEOUT_MS)
        return {Partition(*key): answer for key, answer in answers.items() if answer is not None}

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        with _translated_errors():
            self._consumer.commit(_offsets_of(commits), timeout_ms=TIMEOUT_MS)

    def close(self) -> None:
        _close_consumer(self._consumer)


class _Member:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def poll(self, timeout: float) -> bool:
        with _translated_errors():
            try:
                self._consumer.poll(timeout * 1000)
            except struct.error as error:
                # A member that the leader left out gets no bytes at all, which the library cannot read.
                raise SeatLostError("its assignment was empty") from error
        return not self._consumer._coordinator.need_rejoin()  # No public call tells.

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        with _translated_errors():
            found = {p: self._consumer.committed(TopicPartition(*p), True, TIMEOUT_MS) for p in partitions}
        return {p: Commit(commit.offset, commit.metadata or "") for p, commit in found.items() if commit}

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        with _translated_errors():
            self._consumer.commit(_offsets_of(commits), timeout_ms=TIMEOUT_MS)

    def close(self) -> None:
        _close_consumer(self._consumer)


class _Rebalances(AsyncConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the library's I/O thread, where a blocking commit would raise."""

    def __init__(self, consumer: Any, assignor: Any, listener: Listener) -> None:
        self._consumer, self._assignor, self._listener = consumer, assignor, listener

    async def on_partitions_assigned(self, partitions: Collection[Any]) -> None:
        self._consumer.pause(*partitions)
        for partition in partitions:
            self._consumer.seek(partition, 0)
        self._listener.assigned({partition.partition for partition in partitions})

    async def on_partitions_revoked(self, partitions: Collection[Any]) -> None:
        if commits := self._listener.revoked({partition.partition for partition in partitions}):
            with suppress(errors.KafkaError):  # The next owner then starts from the commit before.
                await self._consumer.commit_async(_offsets_of(commits))

    async def on_partitions_lost(self, partitions: Collection[Any]) -> None:
        # The library would still claim them at the next join. The leader would then hold one back until
        # this member gave it up, which it never would, and nobody would read that partition.
        self._assignor.member_assignment = None
        self._listener.lost({partition.partition for partition in partitions})
