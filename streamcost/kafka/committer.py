"""Mirrors a single daemon's positions as its group's offsets, for lag monitors. Nothing else reads them."""

import logging
import threading
from collections.abc import Mapping

from streamcost.errors import TransportError
from streamcost.kafka.clients.base import Admin, Client, RetriableError, TopicPartition

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
LAST_COMMIT_SECONDS = 3.0


class Committer:
    """Commits on a thread of its own, so that a coordinator that is away holds up nothing."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._admin: Admin | None = None
        self._wanted: Mapping[TopicPartition, int] = {}
        self._committed: Mapping[TopicPartition, int] = self._wanted
        self._failing = self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)
        self._thread.start()

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._wanted = offsets
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(LAST_COMMIT_SECONDS)

    def _run(self) -> None:
        last_turn = False
        while not last_turn:
            self._wake.wait(RETRY_SECONDS)
            self._wake.clear()
            last_turn = self._closing
            if (offsets := self._wanted) is not self._committed:
                self._try(offsets)
        self._disconnect()

    def _try(self, offsets: Mapping[TopicPartition, int]) -> None:
        try:
            self._admin = self._admin or self._client.admin()
            self._admin.commit(offsets)
        except (RetriableError, TransportError) as error:
            if not self._failing:
                log.warning(
                    "lag monitors will be out of date, since the offsets were not committed: %s", error
                )
            self._failing = True
            self._disconnect()  # kafka-python would go on asking a coordinator that has moved.
        else:
            self._committed, self._failing = offsets, False

    def _disconnect(self) -> None:
        if self._admin is not None:
            self._admin.close()
        self._admin = None
