"""Sends messages until the brokers have acknowledged every one."""

import logging
import time
from collections.abc import Callable, Iterable

from streamcost.errors import TransportError
from streamcost.kafka.clients.base import REQUEST_TIMEOUT, Client, Failure, Message, Producer, RetriableError

log = logging.getLogger(__name__)

OPEN_MESSAGES = 10_000
OPEN_BYTES = 32_000_000
"""Past either bound, callers stop reading. kafka-python has no back-pressure of its own."""

REFUSALS_TO_BEAR = 5


class Writer:
    def __init__(self, client: Client, shorten: Callable[[Message], Message | None] | None = None) -> None:
        """`shorten` gives what may be sent in place of a message that is too large, if anything may."""
        self._client, self._shorten = client, shorten
        self._producer: Producer | None = None
        self._unsent: list[Message] = []
        self._bytes_since_flush = 0
        self._refusals = 0
        self._replace_producer_at: float | None = None

    def send(self, messages: Iterable[Message]) -> None:
        """They leave with the next `has_room` or `flush`. Few large requests cost much less than many."""
        self._unsent += messages

    def has_room(self, timeout: float) -> bool:
        self._bytes_since_flush += sum(len(message.value or b"") for message in self._unsent)
        return self._drain(timeout, 0 if self._bytes_since_flush > OPEN_BYTES else OPEN_MESSAGES)

    def flush(self, timeout: float) -> bool:
        return self._drain(timeout, 0)

    def close(self) -> None:
        if self._producer is not None:
            self._producer.close()
        self._producer = None

    def _drain(self, timeout: float, leave: int) -> bool:
        """Whether all but `leave` of the messages have been acknowledged."""
        try:
            producer = self._producer = self._producer or self._client.producer()
        except RetriableError:
            return False
        unsent, self._unsent = self._unsent, []
        for message in unsent:
            producer.send(message)
        drained = producer.wait(timeout, leave)
        if producer.failures:
            # Messages in flight get a moment to be acknowledged, so that few are sent twice.
            self._replace_producer_at = self._replace_producer_at or time.monotonic() + REQUEST_TIMEOUT
            if producer.wait(timeout, 0) or time.monotonic() > self._replace_producer_at:
                self._start_over(producer)
                time.sleep(timeout)
            return False
        if drained and leave == 0:
            self._bytes_since_flush = self._refusals = 0
        return drained

    def _start_over(self, producer: Producer) -> None:
        """After one failure an idempotent producer may fail everything, so a new one takes its place."""
        self.close()
        self._replace_producer_at = None
        if self._shorten_largest(producer.failures):
            return
        worst = min(producer.failures, key=lambda failure: failure.retriable)
        self._refusals += not worst.retriable
        size = len(worst.message.value or b"")
        problem = f"Kafka did not take a message of {size:,} bytes for {worst.message.topic!r}: {worst.cause}"
        if self._refusals >= REFUSALS_TO_BEAR:
            raise TransportError(problem)
        log.warning("%s; sending %d again", problem, len(producer.failures))
        self._unsent = [failure.message for failure in producer.failures]

    def _shorten_largest(self, failures: list[Failure]) -> bool:
        """Whether any was. Small messages fail along with a large one, so they get another try first."""
        sizes = {n: len(f.message.value or b"") for n, f in enumerate(failures) if "large" in f.cause.lower()}
        if not (self._shorten and sizes):
            return False
        largest, messages = max(sizes.values()), [failure.message for failure in failures]
        shorter = {n: m for n in sizes if 2 * sizes[n] > largest and (m := self._shorten(messages[n]))}
        if shorter:
            log.warning("Kafka refused %s bytes as too large; sending a shorter message", f"{largest:,}")
            self._unsent = [shorter.get(n, message) for n, message in enumerate(messages)]
        return bool(shorter)
