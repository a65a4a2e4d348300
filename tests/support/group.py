"""The topics of a consumer group, and its workers as real processes."""

import msgspec

from streamcost.config import Config
from streamcost.group.lesson_log import LessonLog
from streamcost.model.lessons import Lessons
from streamcost.state.store import Store
from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import COSTS, label_of, unlabelled


def summed(name, *workers, **labels):
    """A metric as a dashboard adds it up."""
    return sum(worker.metric(name, **labels) for worker in workers)


def booked(*workers):
    return summed("ledger_events", *workers, policy="streamcost")


class Group:
    def __init__(self, broker, folder, stack, client="kafka-python", partitions=4, labels=(), **sections):
        self.broker, self._folder, self._stack, self._sections = broker, folder, stack, sections
        self.kafka = broker.kafka_section(partitions, client=client, lessons=broker.topic("lessons"))
        self.kafka["options"] |= {"heartbeat_interval_ms": 300}
        self.labels = broker.topic("labels", partitions)
        self._label_settings = dict(labels)

    def config(self, name, kafka=None):
        labels = {"silence": "drop", "sources": [{"topic": self.labels}]} | self._label_settings
        return write_config(
            self._folder / name, kafka=kafka or self.kafka, costs=COSTS, labels=labels, **self._sections
        )

    def start(self, name, kafka=None):
        return self._stack.enter_context(RunningDaemon(self.config(name, kafka)))

    def write(self, events=(), labels=()):
        self.broker.write(self.kafka["events"], map(unlabelled, events))
        self.broker.write(self.labels, map(label_of, labels))

    def trim(self, share, *topics):
        """Delete that share of each partition, as retention does."""
        for topic in topics or [self.kafka["events"]]:
            for partition, end in enumerate(self.broker.ends(topic)):
                self.broker.trim(topic, partition, int(share * end))

    def settled(self):
        return self.broker.settled(self.kafka["group"], self.kafka["events"], self.labels)

    def lesson_ids(self):
        messages = [msgspec.msgpack.decode(m.value()) for m in self.broker.messages(self.kafka["lessons"])]
        return [int(id) for message in messages for id in Lessons.from_bytes(message["lessons"]).rows["id"]]

    def lessons_taken_by(self, name):
        """Those handed to the trainer, and those in the step that is not full yet."""
        engine = self._saved_engine(name)
        task = engine["task"]
        since = [*task["learned"], *(lessons for lessons, *_ in task["jobs"])]
        handed = sum(task["model"]["balance"]["lessons"]) + sum(
            len(Lessons.from_bytes(each)) for each in since
        )
        return handed + LessonLog(Config(), engine).pending

    def is_remembered_by(self, name):
        """Whether that worker's last checkpoint says that the group has committed offsets."""
        return LessonLog(Config(), self._saved_engine(name)).committed_group == self.kafka["group"]

    def _saved_engine(self, name):
        with Store.read(self._folder / name / "state") as store:
            return store.load().engine
