"""Sending messages with confluent-kafka."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from streamcost.kafka.clients.base import REQUEST_TIMEOUT, Failure, Message
from streamcost.kafka.clients.confluent.errors import is_retriable


class Producer:
    def __init__(self, make: Callable[[Callable[..., None]], Any]) -> None:
        """`make` builds the library's producer, given the callback for delivery reports."""
        self.failures: list[Failure] = []
        self._producer = make(partial(_report, self.failures))

    def send(self, message: Message) -> None:
        try:
            if message.headers or message.timestamp_ms:
                # A delivery report lacks the headers, so this message gets a callback of its own.
                report = partial(_report, self.failures, message=message)
                self._producer.produce(
                    message.topic,
                    message.value,
                    message.key,
                    headers=list(message.headers),
                    timestamp=message.timestamp_ms or 0,
                    on_delivery=report,
                )
            else:
                self._producer.produce(message.topic, message.value, message.key)
        except KafkaException as exception:
            error = exception.args[0]
            self.failures.append(Failure(message, error.str(), is_retriable(error)))
        except BufferError as error:
            self.failures.append(Failure(message, str(error), retriable=True))

    def wait(self, timeout: float, leave: int) -> bool:
        deadline = time.monotonic() + timeout
        self._serve(0)
        while len(self._producer) > leave and time.monotonic() < deadline:
            self._serve(0.001)
        return len(self._producer) <= leave

    def close(self) -> None:
        self._producer.purge()
        while not self.wait(REQUEST_TIMEOUT, 0):  # For the reports of the purged messages.
            self._producer.purge()

    def _serve(self, timeout: float) -> None:
        try:
            self._producer.poll(timeout)
        except KafkaException as exception:
            # After a fatal error every open message is reported as failed, and is sent again from there.
            if not exception.args[0].fatal():
                raise


def _report(
    failures: list[Failure], error: KafkaError | None, sent: Any, message: Message | None = None
) -> None:
    # librdkafka counts a failed batch as delivered, without an offset, once the next one is. That holds
    # only where the broker checks sequence numbers, which it may not for a new producer.
    if error is not None or sent.offset() is None:
        cause, retriable = (error.str(), is_retriable(error)) if error else ("no offset", True)
        failures.append(Failure(message or Message(sent.topic(), sent.key(), sent.value()), cause, retriable))
