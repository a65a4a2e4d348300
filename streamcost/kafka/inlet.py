"""The inlet that writes to the topic of events."""

import time

from streamcost.errors import TransportError
from streamcost.inlet import Incoming, Inlet
from streamcost.kafka.clients.base import REQUEST_TIMEOUT, Client, Message
from streamcost.kafka.writer import Writer

_FLUSH_SECONDS = 0.1


class KafkaInlet(Inlet):
    def __init__(self, client: Client, topic: str) -> None:
        super().__init__()
        self._client, self._topic, self._writer = client, topic, Writer(client)

    def close(self) -> None:
        self._writer.close()

    def _write(self, records: list[Incoming]) -> None:
        self._writer.send(Message(self._topic, key.encode(), json, headers) for key, json, headers in records)
        deadline = time.monotonic() + REQUEST_TIMEOUT
        try:
            while not self._writer.flush(_FLUSH_SECONDS):
                if time.monotonic() > deadline:
                    raise TransportError(f"Kafka has not acknowledged a write to {self._topic!r}")
        except TransportError:
            # The callers are told, and will send again. Kept here, their records would pile up.
            self._writer.close()
            self._writer = Writer(self._client)
            raise
