"""The part of a worker that needs no broker: it opens and closes partitions, and reads the group's log."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self, cast

from streamcost.engine import Engine, Outputs
from streamcost.engine.decide.answers import Answer
from streamcost.engine.learn.training import MOST_BACKLOG
from streamcost.events.batch import Batch
from streamcost.events.records import Record
from streamcost.group.ahead import AheadScorer
from streamcost.group.commands import Commands
from streamcost.group.forwarding import Forwarding
from streamcost.group.handover import Handover
from streamcost.group.holdings import Holding, Holdings
from streamcost.group.lesson_log import LessonLog
from streamcost.group.messages import News, decode_entry, encode_news, encode_sightings, encode_whole
from streamcost.group.rebuild import Rebuild, undos_through
from streamcost.history.sightings import Sightings
from streamcost.model.lessons import Lessons
from streamcost.state.stored_engine import StoredEngine

_AMENDMENTS_IN_A_NOTE = 16


class WorkerCore:
    """A worker's logic apart from Kafka: its partitions, forwarded labels, commands and shared log.

    A partition is opened, rebuilt as far as its handover, taken live, and in the end closed.
    """

    def __init__(self, stored: StoredEngine, engine: Engine, holdings: Holdings, log: LessonLog) -> None:
        self._stored, self._unpublished_answers = stored, list[Answer]()
        self.engine, self.holdings, self.log = engine, holdings, log
        self.forwarding = Forwarding(engine, holdings, stored.store.forwarded())
        self.commands = Commands(stored, engine, holdings, self.forwarding, log)
        if log.inherited:
            self._teach(log.inherited)

    @classmethod
    def of(cls, stored: StoredEngine) -> Self:
        """Build a core around the present engine of a worker's state."""
        with stored.reading() as engine:
            return cls(stored, engine, cast(Holdings, engine.assignment), cast(LessonLog, engine.route))

    def open(
        self,
        number: int,
        handover: Handover | None,
        starts: Mapping[str, int],
        log_starts: Mapping[str, int] | None = None,
    ) -> Rebuild:
        """Begin to rebuild a partition, from this disk if that will do.

        `starts` is where sources begin that neither this worker nor the handover has a position in.
        `log_starts` is where Kafka's records of each begin.
        """
        holdings, count = self.holdings, self.engine.next_count
        holding = holdings.held.get(number)
        holdings.served.add(number)
        if holding is None or not _can_catch_up(holding, handover, log_starts or {}):
            holdings.drop(number)
            holding = holdings.add(number)
            holding.mark(count, {**starts, **(handover.restart if handover else {})})
        positions = {source: holding.marks.positions.get(source, at) for source, at in starts.items()}
        if handover and not handover.is_from_worker:  # An offset that a person has moved back is obeyed.
            positions = {s: min(at, handover.positions.get(s, at)) for s, at in positions.items()}
        holding.mark(count, positions)

        events = next(iter(holding.marks.positions))
        holding.partition.scored_until = None
        if handover and handover.scored_until > holding.marks.positions[events]:
            holding.partition.scored_until = events, handover.scored_until
        holding.partition.budgets.adopt(handover.periods if handover else {})
        holding.partition.horizons.inherited = dict(handover.horizons) if handover else {}
        if handover and handover.is_from_worker:
            self.engine.task.recalls.adopt({0: handover.recall_threshold} | handover.tag_thresholds)
        else:
            holding.partition.budgets.adopt(holdings.inherited_periods())
        return Rebuild(self.engine, holdings, holding, handover or self._handover(holding))

    def ahead_scorer(self, rebuild: Rebuild) -> AheadScorer:
        return AheadScorer(self._stored, self.engine, rebuild.holding.partition)

    def score_ahead(self, ahead_scorer: AheadScorer, batch: Batch) -> Outputs:
        outputs = ahead_scorer.score(batch)
        self._unpublished_answers += outputs.answers
        return outputs

    def go_live(self, rebuild: Rebuild, positions: Mapping[str, int]) -> list[Outputs]:
        """Take a partition live, once its rebuild has read up to these positions."""
        holding, join = rebuild.holding, rebuild.holding.partition.join
        rebuild.forget_ended_waits()
        join.go_live()
        holding.partition.undos = undos_through(self.engine, holding.partition.amended)
        self.forwarding.restore(rebuild)
        join.excused = max(join.excused, join.labels_waiting - rebuild.handover.strays)
        # Those that are older than every waiting event were not read again. Their offers still stand.
        self.engine.counters.tally["unmatched_labels"] += max(
            0, rebuild.handover.strays - join.labels_waiting
        )
        holding.answers_from = rebuild.handover.answers_from
        if holding.answers_from is None:
            holding.answers_from = next(iter(positions.values()))
        self.holdings.partitions[holding.partition.number] = holding.partition
        self.commands.catch_up(holding.partition)
        outputs = self.forwarding.catch_up(rebuild)
        self._mark(holding, positions)
        return outputs

    def checkpoint(self, number: int, positions: Mapping[str, int]) -> Handover:
        """Note how far a live partition has come. Returns what to commit once that has been saved."""
        self._mark(self.holdings.held[number], positions)
        self.log.unsaved[number] = 0
        return self._handover(self.holdings.held[number])

    def close(self, number: int) -> None:
        """Stop serving a partition, after a checkpoint.

        Its waiting events are kept, in case it comes back.
        """
        self.holdings.served.discard(number)
        if partition := self.holdings.partitions.pop(number, None):
            partition.in_step = False

    def join(self) -> None:
        """Start taking part in the group, once the log has been read and before any partition is opened."""
        self.commands.is_listening = True
        self.holdings.statements.begin(self.engine.task.books)
        self.engine.task.days.set_apart(True)

    def statement(self, given_up: Collection[int] = ()) -> list[bytes]:
        """The ledger's statement, to publish once this checkpoint is saved. `given_up` go after it."""
        served = self.holdings.served.difference(given_up)
        statement = self.holdings.statements.make(self.engine.task.books, served)
        return [encode_whole(News(statement=statement))] if statement else []

    def reminders(self) -> list[bytes]:
        """Messages that say again what has to outlast the log's retention: the ledgers and the amendments."""
        news = [News(statement=statement) for statement in self.holdings.statements.latest.values()]
        news += [News(reminder=reminder) for reminder in self.commands.reminders()]
        return list(map(encode_whole, news))

    def skip_log(self, offset: int) -> None:
        """Go on from this offset of the log, since what came before it has expired unread."""
        is_new = not (self.log.offset or self.engine.counters.records)
        if offset > self.log.offset and not is_new:
            self.log.skipped = range(self.log.skipped.start if self.log.skipped else self.log.offset, offset)
        self.log.offset = max(self.log.offset, offset)

    def follow_up(self, outputs: Outputs) -> Outputs:
        """Forward labels after the engine has processed records. Returns what came of those it applied."""
        self._unpublished_answers += outputs.answers
        return self.forwarding.follow_up(outputs)

    def take_messages(self, standing: News | None = None) -> list[bytes]:
        """What is to be published to the log, perhaps with news of how far this worker has come."""
        lessons = self.log.take_messages()
        others: list[bytes | None] = []
        for partition, sightings in self.log.sightings.take():
            others += encode_sightings(partition, sightings)
        news = self.forwarding.take_news()
        news.answers, self._unpublished_answers = self._unpublished_answers, []
        news.replies = self.commands.take_replies()
        others += encode_news(news, standing)
        if None in lessons:
            self._stored.monitors.warn(
                "an event was too large to be sent as a lesson; it is in the ledger, but not learned"
            )
        if None in others:
            self._stored.monitors.warn(
                "a label or a prediction was too large to be shared with the other workers"
            )
        return list(filter(None, lessons + others))

    def read_log(self, records: Sequence[Record]) -> list[Outputs]:
        outputs, history, elsewhere = [], self.engine.history, list[Sightings]()
        answers: list[Answer] = []
        for record in records:
            self.skip_log(record.offset)
            self.log.offset = record.offset + 1
            try:
                entry = decode_entry(record.value if type(record.value) is bytes else b"")
                if entry.news and (shared := entry.news.sightings) and history.plan.kinds:
                    sightings = shared.read(history.plan)
                    elsewhere.append(sightings.take(self.log.sightings.add(shared.partition, sightings)))
            except ValueError:
                self._stored.monitors.warn(
                    f"{record.source} holds records that are not lessons; every worker skips them"
                )
                continue
            if lessons := self.log.read(entry, self.engine.task.training.taught):
                self._teach(lessons)
            if entry.news:
                outputs += self.forwarding.read(entry.news, record.offset)
                answers += entry.news.answers
                if entry.news.copy:
                    self.log.note_copy(entry.news.copy)
                if statement := entry.news.statement:
                    task = self.engine.task
                    self.holdings.statements.read(statement, task.books, self.engine.journal, task.days)
                self.log.progress |= entry.news.progress
                self.log.read_until |= entry.news.read_until
                self.log.committed_group = entry.news.group or self.log.committed_group
            if entry.news and entry.news.request:
                self._take_in(answers, elsewhere)
                self.commands.read(*entry.news.request, record.offset)
            if entry.news and entry.news.reminder:
                self._take_in(answers, elsewhere)
                self.commands.read_reminder(entry.news.reminder, record.offset)
        self._take_in(answers, elsewhere)
        return outputs

    def _teach(self, lessons: Lessons) -> None:
        """Hand lessons to the trainer. A worker's timing is the log's, so a result counts once ready."""
        self.engine.task.training.teach(lessons, self.engine.counters.records, lag=MOST_BACKLOG)
        self.engine.task.training.keep_pace()

    def _take_in(self, answers: list[Answer], sightings: list[Sightings]) -> None:
        """Apply the answers and sightings gathered from several messages, and empty both lists."""
        if answers:
            self._stored.keep_answers(answers)
        if any(sightings):
            self.engine.history.observe_elsewhere(Sightings.concatenate(sightings))
        answers.clear()
        sightings.clear()

    def _mark(self, holding: Holding, positions: Mapping[str, int]) -> None:
        holding.mark(self.engine.next_count, positions)
        holding.log_offset = self.log.offset

    def _handover(self, holding: Holding) -> Handover:
        recalls = self.engine.task.recalls
        handover = holding.handover(
            self.holdings.partition_count, recalls.threshold() or 0.0, self.engine.sources
        )
        handover.tag_thresholds = {tag: target.threshold for tag, target in recalls.targets.items() if tag}
        handover.amendment_numbers = [
            record.number for record in self._stored.amendments[-_AMENDMENTS_IN_A_NOTE:]
        ]
        return handover


def _can_catch_up(holding: Holding, handover: Handover | None, log_starts: Mapping[str, int]) -> bool:
    """Whether to go on from what is on the disk, and not to start afresh."""
    if not holding.marks:
        return False  # It is a copy that was not read to its end.
    if handover is None:
        return True
    if handover.is_from_worker:
        return handover.can_follow(holding.marks.positions)
    return holding.is_stranded(log_starts)
