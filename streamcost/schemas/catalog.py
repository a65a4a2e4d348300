"""Keeps the readers of the schemas in use, and fetches new ones beside the loop."""

import logging
import math
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future, wait
from typing import NamedTuple, TypeVar

from streamcost.config import Config
from streamcost.events.parse import BadRecord
from streamcost.events.records import Reason
from streamcost.schemas.formats import ToJson, reader_for
from streamcost.schemas.framing import schema_id
from streamcost.schemas.registry import NotRegistered, Registry, RegistryAway

log = logging.getLogger(__name__)

MOST_SCHEMAS = 1_000
ASK_AGAIN_SECONDS = 10.0
"""After which an id that was unknown or unusable is looked up again: it may have been imported since."""
RETRY_SECONDS = 1.0
SLOW_SECONDS = 5.0
"""A registry that takes longer counts as away."""
COMPLAIN_EVERY = 60.0

Cached = TypeVar("Cached")


class NotYet(Exception):
    """The registry has not answered."""


class _Unusable(NamedTuple):
    reason: Reason
    detail: str
    until: float


class Catalog:
    """For one thread. It asks the registry one question at a time."""

    def __init__(self, config: Config) -> None:
        self._registry, self._limits = Registry(config.input), config.limits
        self._readers: OrderedDict[bytes, ToJson] = OrderedDict()
        self._unusable: OrderedDict[bytes, _Unusable] = OrderedDict()
        """Apart from the readers, so that garbage with random ids pushes none of those out."""
        self._question: tuple[bytes, Future[ToJson]] | None = None
        self._asked_at = self._retry_at = self._next_complaint = -math.inf
        self.is_away = False

    def reader(self, frame: bytes, deadline: float) -> ToJson:
        """Raises BadRecord if there will be none, and NotYet at the deadline, on the monotonic clock."""
        if (reader := self._readers.get(frame)) is not None:
            self._readers.move_to_end(frame)
            return reader
        while frame not in self._readers:
            if (unusable := self._unusable.get(frame)) and time.monotonic() < unusable.until:
                raise BadRecord(unusable.reason, unusable.detail)
            self._await_answer(frame, deadline)
        return self._readers[frame]

    def _await_answer(self, wanted: bytes, deadline: float) -> None:
        """Until the open question is answered. It can be about a partition that has been given up since."""
        if self._question is None:
            self._question = wanted, Future()
            self._asked_at = max(time.monotonic(), self._retry_at)
            threading.Thread(target=self._ask, args=self._question, name="registry", daemon=True).start()
        frame, answer = self._question
        if not wait([answer], max(0, deadline - time.monotonic())).done:
            if time.monotonic() - self._asked_at > SLOW_SECONDS:
                self._note_outage(f"the schema registry at {self._registry.url} does not answer")
            raise NotYet
        self._question = None
        try:
            _remember(self._readers, frame, answer.result())
        except RegistryAway as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._note_outage(str(error))
            raise NotYet from None
        except BadRecord as fault:
            until = time.monotonic() + ASK_AGAIN_SECONDS
            _remember(self._unusable, frame, _Unusable(fault.reason, str(fault), until))
        if self.is_away:
            log.info("the schema registry answers again")
        self.is_away, self._next_complaint = False, -math.inf

    def _ask(self, frame: bytes, answer: Future[ToJson]) -> None:
        time.sleep(max(0, self._retry_at - time.monotonic()))
        wanted = schema_id(frame)
        try:
            answer.set_result(reader_for(self._registry.by_id(wanted), self._limits))
        except NotRegistered as error:
            missing = f"{error}, to which schema {wanted} refers" if error.args else f"schema {wanted}"
            answer.set_exception(BadRecord("unknown_schema", f"the schema registry has no {missing}"))
        except BadRecord as fault:
            answer.set_exception(BadRecord(fault.reason, f"schema {wanted} cannot be used: {fault}"))
        except Exception as error:
            answer.set_exception(error)

    def _note_outage(self, cause: str) -> None:
        self.is_away = True
        if time.monotonic() >= self._next_complaint:
            log.warning("%s; waiting", cause)
            self._next_complaint = time.monotonic() + COMPLAIN_EVERY


def _remember(cache: OrderedDict[bytes, Cached], frame: bytes, value: Cached) -> None:
    cache[frame] = value
    cache.move_to_end(frame)
    if len(cache) > MOST_SCHEMAS:
        cache.popitem(last=False)
