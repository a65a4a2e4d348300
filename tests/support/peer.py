"""A worker without a broker: the test hands it records, handovers and the messages of the log."""

from contextlib import ExitStack

from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from streamcost.group.handover import Handover
from streamcost.group.messages import decode_entry
from streamcost.opening import open_worker
from tests.support.payments import payments, unlabelled

STARTS = {"events": 0, "labels": 0}


class Peer:
    """Use it as a context manager."""

    def __init__(self, config, directory=None):
        self.config, self._decoder, self._stack = config, Decoder(config), ExitStack()
        self._open(directory)

    def _open(self, directory):
        self._directory = directory
        self._stored, self.core = self._stack.enter_context(open_worker(self.config, directory))
        self.engine = self.core.engine

    def save(self):
        self._stored.changed = True
        self._stored.save({})

    def crash(self):
        """Start again from the last `save`, with no partition."""
        partition_count = self.core.holdings.partition_count
        self._stack.close()
        self._open(self._directory)
        self.core.holdings.divide_among(partition_count)
        return self

    def restart(self, directory=None):
        """Stop cleanly, and start again, perhaps on another state."""
        self.save()
        self._directory = directory or self._directory
        return self.crash()

    def start(self, number=0, starts=STARTS):
        rebuild = self.core.open(number, None, starts)
        self.core.go_live(rebuild, rebuild.handover.positions)

    def take_over(self, handover, records, number=0, starts=STARTS):
        """Returns how many of the partition's records it had to read again."""
        rebuild = self.core.open(number, Handover.from_note(handover.to_note(), starts), starts)
        stands, goals = rebuild.holding.marks.positions, starts | handover.positions
        again = [r for r in records if stands[r.source] <= r.offset < goals[r.source]]
        rebuild.read(self._decoder.decode(again))
        self.core.go_live(rebuild, goals)
        return len(again)

    def begin_to_take_over(self, handover, new_records, number=0):
        """Score these while the rebuild has yet to read anything. Returns the outputs and the next note."""
        rebuild = self.core.open(number, Handover.from_note(handover.to_note(), STARTS), STARTS)
        ahead_scorer = self.core.ahead_scorer(rebuild)
        outputs = self.core.score_ahead(ahead_scorer, self._decoder.decode(new_records))
        return outputs, ahead_scorer.handover(rebuild.handover)

    def process(self, records, number=0):
        outputs = self.engine.process(self._decoder.decode(records), number)
        self.core.follow_up(outputs)
        return outputs

    def let_time_pass(self, number=0):
        """Years, with no source of labels left. The events that close the steps still wait at the end."""
        self.engine.sources.by_name.clear()
        self.engine.assignment.partitions[number].watermark.now = 2e9
        later = (unlabelled(event) | {"time": 2e9} for event in payments(600, first=90_000 + 600 * number))
        self.process([Record("events", offset, event) for offset, event in enumerate(later, 10_000)], number)

    def batch(self, values):
        return self._decoder.decode([Record("events", 0, value) for value in values])

    def score(self, records):
        return self.engine.score(self._decoder.decode_events(records))

    def messages(self):
        return self.core.take_messages()

    def read(self, messages):
        """The next messages of the log."""
        numbered = enumerate(messages, self.core.log.offset)
        self.core.read_log([Record("lessons[0]", offset, message) for offset, message in numbered])

    def periods(self, number):
        return self.core.holdings.held[number].partition.budgets.current_periods(None)

    @property
    def lessons(self):
        """Those applied, and those in the step that is not full yet."""
        return self.engine.task.model.version + self.core.log.pending

    @property
    def status(self):
        return self._stored.status()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()


def in_order(timed, config, suffix=""):
    """Records from (time, "events" or "labels", fields), by their times."""
    offsets, records = dict(STARTS), []
    for _, source, value in sorted(timed, key=lambda entry: entry[0]):
        layout = config.labels.sources[0] if source == "labels" else None
        records.append(Record(source + suffix, offsets[source], value, labels=layout))
        offsets[source] += 1
    return records


def positions_after(records, starts=STARTS):
    return starts | {record.source: record.offset + 1 for record in records}


def taught(messages):
    """The numbers of each lesson's event, which tell it from others, with its label."""
    pairs = {}
    for lessons in (decode_entry(message).lessons for message in messages):
        taught = zip(lessons.features.numbers.pack(), lessons.labels.tolist(), strict=True)
        pairs.update(zip(lessons.rows["id"].tolist(), taught, strict=True))
    return list(pairs.values())


def assert_each_taught_once(messages, events):
    """A fraud may also have been taught as a 0, before its report came."""
    pairs = taught(messages)
    assert len(set(pairs)) == len(pairs)
    assert len({event for event, _ in pairs}) == len(events)
    assert sum(label for _, label in pairs) == sum(event["label"] for event in events)


def booked(workers):
    """The positives and the negatives in their ledgers together."""
    accounts = [worker.status.ours for worker in workers]
    positives = sum(account.true_positives + account.false_negatives for account in accounts)
    return positives, sum(account.true_negatives + account.false_positives for account in accounts)
