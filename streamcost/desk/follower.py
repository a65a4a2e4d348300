"""The desk's loop: reads the stream into the casebook, with its positions in the same transaction."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import msgspec

from streamcost.config import Config
from streamcost.desk import erasing, retention
from streamcost.desk.casebook import Casebook, ReadPrediction
from streamcost.desk.database import Database, note, set_note
from streamcost.desk.feeds import Feed
from streamcost.desk.forgetting import Mailbox
from streamcost.desk.intake import Intake, NewEvent, NewLabel
from streamcost.desk.messages import Verdict, own_message
from streamcost.desk.questions import question_of
from streamcost.desk.settings import desk_settings
from streamcost.engine.undo.amendments import Erasure
from streamcost.errors import GeneralFault
from streamcost.events.failures import is_environmental
from streamcost.events.records import Record

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2
"""A round that found little to read waits so long, since few large transactions cost far less."""
_BUSY_RECORDS, _LEAD, _TIDY_SECONDS = 200, 4_000, 2.0
_ROUND_RECORDS, _ROUND_BYTES = 2_000, 2_000_000
"""In a backlog, a round polls until it has about so much."""
_STUCK_SECONDS = 600.0
"""Long enough for a wipe of the largest file."""
_decode_prediction = msgspec.json.Decoder(ReadPrediction).decode

_Part = Verdict | Erasure | tuple[list[NewEvent], list[NewLabel]]


class Follower:
    """Reads events and predictions in step, so that an event is still in the window when its case opens."""

    def __init__(self, config: Config, database: Database, feed: Feed) -> None:
        self._config, self._database, self._feed = config, database, feed
        self._intake, self._mailbox = Intake(config), Mailbox(database)
        settings, self._question = desk_settings(config), question_of(config)
        self._most_ahead = settings.max_events // 2
        self._ahead = 0
        """How many places the events have gone past the latest one that has its prediction."""
        self._owed = 0
        """How many events the predictions have gone past the events."""
        self._tidied_at = self._beat = time.monotonic()
        self._is_stopping, self._obstacle = False, feed.obstacle()
        self.tally = Counter[str]()

    def run(self) -> None:
        while not self._is_stopping:
            if self.step() < _BUSY_RECORDS:
                time.sleep(_ROUND_SECONDS)

    def stop(self) -> None:
        """End `run` after this round. It is safe in a signal handler."""
        self._is_stopping = True

    def is_alive(self) -> bool:
        return time.monotonic() - self._beat < _STUCK_SECONDS

    def step(self) -> int:
        """Read and store one round of records. Returns how many there were."""
        self._report_obstacle()
        records = _gathered(self._feed.events) if self._owed or self._ahead < self._most_ahead else []
        self._owed = max(0, self._owed - len(records)) if records else min(self._owed, 1)
        # In a backlog the events get a lead, since a prediction that comes first is stored twice.
        needs_lead = len(records) >= _BUSY_RECORDS and self._ahead < _LEAD
        published = [] if needs_lead or self._owed > 1 else _gathered(self._feed.predictions)
        if records or published:
            self._store(list(self._parts(records)), list(self._predictions(published)))
        self.tally.update(events=len(records), predictions=len(published))
        self._beat = time.monotonic()
        if self._beat - self._tidied_at > _TIDY_SECONDS:
            self.tidy()
        return len(records) + len(published)

    def tidy(self) -> None:
        """Close and delete what is due, and carry out the requests to forget."""
        with self._database.writing() as connection:
            self.tally.update(retention.tidy(connection, self._config))
        self._mailbox.serve()
        self._tidied_at = time.monotonic()

    def _store(self, parts: list[_Part], predictions: list[tuple[ReadPrediction, bytes]]) -> None:
        positions = self._feed.positions()
        with self._database.writing() as connection:
            book = Casebook(connection, self._config, self._question)
            for part in parts:
                if isinstance(part, Erasure):
                    erasing.erase(connection, part)
                    erasing.keep_in_force(connection, part)
                elif isinstance(part, Verdict):
                    book.add_verdicts([part])
                else:
                    book.add_events(erasing.without_erased(connection, part[0]))
                    book.add_labels(part[1])
            if predictions:
                self._owed = book.add_predictions(predictions)
            erasing.end_erasures(connection, positions)
            set_note(connection, "positions", positions)
            self._ahead = book.head - note(connection, "predicted", 0)

    def _parts(self, records: Sequence[Record]) -> Iterator[_Part]:
        """The records in their order: the desk's own one by one, and the runs of others between them."""
        pairs = ((own_message(record), record) for record in records)
        for is_foreign, run in itertools.groupby(pairs, lambda pair: pair[0] is None):
            if is_foreign:
                yield from self._read([record for _, record in run])
            else:
                yield from (message for message, _ in run if message is not None)

    def _read(self, records: Sequence[Record]) -> Iterator[_Part]:
        """Decode records. One that raises is narrowed down and skipped, or it would stop every start."""
        try:
            yield self._intake.read(records)
        except Exception as error:
            if is_environmental(error) or isinstance(error, GeneralFault):
                raise
            if len(records) == 1:
                self._skip(records[0], f"made the desk raise {type(error).__name__}")
            else:
                yield from self._read(records[: len(records) // 2])
                yield from self._read(records[len(records) // 2 :])

    def _skip(self, record: Record, cause: str) -> None:
        self.tally["unreadable"] += 1
        if (count := self.tally["unreadable"]).bit_count() == 1:
            log.warning("%s %s; skipping it (%d so far)", record.position, cause, count)

    def _predictions(self, records: Sequence[Record]) -> Iterator[tuple[ReadPrediction, bytes]]:
        for record in records:
            content = record.value if isinstance(record.value, bytes) else b""
            try:
                yield _decode_prediction(content), content
            except (ValueError, RecursionError):
                self._skip(record, "is no prediction")

    def _report_obstacle(self) -> None:
        if (obstacle := self._feed.obstacle()) != self._obstacle:
            if obstacle:
                log.warning("%s; no verdict is taken meanwhile", obstacle)
            else:
                log.info("following the stream")
            self._obstacle = obstacle


def _gathered(poll: Callable[[], list[Record]]) -> list[Record]:
    records, size = list[Record](), 0
    while len(records) < _ROUND_RECORDS and size < _ROUND_BYTES and (more := poll()):
        records += more
        size += sum(len(record.value) for record in more if isinstance(record.value, bytes))
    return records
