"""What a single daemon and a worker share on the Kafka side: reading some partitions, and writing outputs."""

import itertools
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from streamcost.config import Config
from streamcost.engine import Outputs
from streamcost.engine.partition import LabelProgress
from streamcost.events.batch import EMPTY, Batch
from streamcost.events.envelopes import NO_ENVELOPE
from streamcost.events.records import DeadLetter
from streamcost.kafka.backlog import Backlog
from streamcost.kafka.clients import client_for
from streamcost.kafka.clients.base import Message, TopicPartition
from streamcost.kafka.gaps import require_consent
from streamcost.kafka.inlet import KafkaInlet
from streamcost.kafka.label_progress import LabelFollower
from streamcost.kafka.oversize import shortened_letter, shortened_prediction
from streamcost.kafka.past_runs import GroupClaim, PastRuns
from streamcost.kafka.reader import Reader
from streamcost.kafka.survey import STALE_AFTER, survey_of
from streamcost.kafka.writer import Writer
from streamcost.transport import Transport

log = logging.getLogger(__name__)

COMPLAIN_EVERY = 60.0
CLOSE_SECONDS = 10.0

_encode = msgspec.json.Encoder().encode


class KafkaConnection(Transport):
    """The base of the Kafka transports: reads the partitions added to its reader, and writes outputs."""

    def __init__(self, config: Config) -> None:
        self.settings = config.require_kafka()
        self.label_topics = config.label_topics
        self.client = client_for(config)
        self.survey = survey_of(self.client, config)
        self._config = config
        self._open_readers()
        self.writer = Writer(self.client, self._shortened)
        self.linger = 0.0
        """How long a small fetch is topped up, in seconds. See `Reader.poll`."""
        self._saved: Mapping[str, Any] = {}
        self._past_runs: PastRuns | None = None
        self._own_letters: list[DeadLetter] = []
        self._last_room = time.monotonic()
        self._next_complaint = time.monotonic() + STALE_AFTER
        self._complained = False
        self._unavailable: set[TopicPartition] = set()

    def start(self, positions: Mapping[str, Any]) -> None:
        self._saved = positions
        self._past_runs = self._past_runs or PastRuns(self.client, GroupClaim(self._config, positions))

    def may_use_group(self, timeout: float = 0.0) -> bool:
        """Whether the consumer group has been checked; False until Kafka has answered.

        Raises if the group is another stream's, or this state is stale.
        """
        runs = self._past_runs
        return runs is not None and bool(self.survey.ranges) and runs.allow(self.amendments, timeout)

    @property
    def claim(self) -> GroupClaim:
        assert self._past_runs is not None, "start comes first"
        return self._past_runs.claim

    def poll(self, timeout: float) -> Batch:
        self._report_outage()
        if not self.survey.ranges:
            self.survey.wait(timeout)
            return EMPTY
        if not self.writer.has_room(timeout):
            return EMPTY
        self._last_room = time.monotonic()
        batch = self.reader.poll(timeout, self.linger)
        read_until = self.labels.follow(self.reader.offsets())
        self.label_progress = LabelProgress(read_until, read_until)
        return batch

    def configure(self, config: Config) -> None:
        self.backlog.configure(config)
        self._config = config

    def rewind(self, positions: Mapping[str, Any]) -> bool:
        """Read again from the positions. Only a single partition repeats in the same order."""
        has_one_partition = len(self.reader.offsets()) == 1
        self._close_readers()
        self._open_readers()
        self.start(positions)
        return has_one_partition

    def send(self, outputs: Outputs) -> None:
        topic = self.settings.predictions
        envelopes = outputs.envelopes or itertools.repeat(NO_ENVELOPE)
        sources = itertools.chain(_positions(outputs), itertools.repeat(""))
        self.writer.send(
            Message(topic, key or str(prediction.id).encode(), _encode(prediction), headers, None, source)
            for prediction, (key, headers), source in zip(
                outputs.predictions, envelopes, sources, strict=False
            )
        )
        self.writer.send(map(self._message_of, outputs.dead_letters))

    def take_own_dead_letters(self) -> list[DeadLetter]:
        letters, self._own_letters = self._own_letters, []
        return letters

    def inlet(self) -> KafkaInlet:
        return KafkaInlet(self.client, self.settings.events)

    def dispatch(self) -> None:
        self.writer.has_room(0)

    def flush(self, timeout: float) -> bool:
        self._report_outage()
        return not self.survey.ranges or self.writer.flush(timeout)

    def obstacle(self) -> str | None:
        if not self.survey.reachable():
            return "Kafka is away"
        if obstacle := self.backlog.obstacle():
            return obstacle
        return "Kafka takes no output" if time.monotonic() - self._last_room > STALE_AFTER else None

    def lag(self) -> dict[tuple[str, int], int]:
        return {(topic, number): lag for (topic, number), lag in self.reader.lag().items()}

    def close(self) -> None:
        """Disconnect on a thread, which is abandoned if the library hangs. Nothing is at stake by then."""
        closing = threading.Thread(target=self._disconnect, name="closing", daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)

    def _message_of(self, letter: DeadLetter) -> Message:
        return Message(self.settings.dead_letters, letter.source.encode(), _encode(letter))

    def _shortened(self, message: Message, limit: int) -> list[Message] | None:
        """What the writer sends in place of a message that is too large."""
        if message.topic == self.settings.dead_letters:
            shorter = shortened_letter(message, limit)
            return [shorter] if shorter else None
        if message.topic == self.settings.predictions and (result := shortened_prediction(message, limit)):
            shorter, letter = result
            self._own_letters.append(letter)
            return [*filter(None, [shorter]), self._message_of(letter)]
        return None

    def _open_readers(self) -> None:
        self.backlog = Backlog(self._config)
        self.reader = Reader(self.client, self.survey, self.backlog, require_consent)
        self.labels = LabelFollower(self.survey, self.backlog, self.label_topics)

    def _close_readers(self) -> None:
        self.reader.close()

    def _disconnect(self) -> None:
        if self._past_runs:
            self._past_runs.close()
        self.survey.close()
        self.writer.close()
        self._close_readers()

    def _report_outage(self) -> None:
        if self.survey.reachable():
            if self._complained:
                log.info("Kafka answers again")
            self._complained, self._next_complaint = False, 0.0
            self._report_partitions()
        elif time.monotonic() > self._next_complaint:
            log.warning("%s; waiting", self.survey.why_unreachable())
            self._complained, self._next_complaint = True, time.monotonic() + COMPLAIN_EVERY

    def _report_partitions(self) -> None:
        inputs = self.survey.partitions(self.settings.events, *self.label_topics)
        unavailable = {partition for partition in inputs if not self.survey.available(partition)}
        for partition in sorted(unavailable - self._unavailable):
            log.warning("%s has no leader that answers; waiting for it, and reading the others", partition)
        for partition in sorted(self._unavailable - unavailable):
            log.info("%s has a leader again", partition)
        self._unavailable = unavailable


def _positions(outputs: Outputs) -> Iterator[str]:
    """Where the event of each prediction was read."""
    for events, _ in outputs.decided:
        yield from map("{}@{}".format, events.sources.tolist(), events.offsets.tolist())
