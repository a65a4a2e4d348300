"""One of several processes that share a stream and a model. The group's committed offsets are the truth."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from streamcost.config import Config
from streamcost.engine import Outputs
from streamcost.engine.group import GroupEngine
from streamcost.engine.lesson_log import WINDOW
from streamcost.events.records import Record
from streamcost.kafka.group import LESSONS_EVERY, GroupLink
from streamcost.kafka.membership import Assigned
from streamcost.service.lanes import Lanes
from streamcost.service.loop import Loop
from streamcost.state.store import Checkpoint, Store

log = logging.getLogger(__name__)

PUBLISH_EVERY = 0.1
"""Every worker pays for every message, so lessons are gathered for a moment."""


class Worker(Loop):
    def __init__(
        self, config: Config, link: GroupLink, engine: GroupEngine, store: Store, positions: dict[str, Any]
    ) -> None:
        super().__init__(config, link, engine)
        self._link, self._engine, self._store, self._saved = link, engine, store, positions
        self._lanes = Lanes(link, engine)
        self._next_publication = 0.0
        self.vitals.checkpoint_time = store.saved_at

    def _turn(self) -> None:
        link, lanes = self._link, self._lanes
        self._follow_the_group()
        for message in link.poll_lessons():
            self._hand_in(self._engine.read_lessons, [message])
        if lanes.rebuilding:
            for number, records in lanes.split(lanes.before_goal(link.rereader.poll(0.005))):
                for part in self._slices(records):
                    self._hand_in(partial(self._engine.reread, number, lanes.rebuilding[number]), part)
        busy = (lanes.rebuilding or link.lessons_behind()) and link.survey.reachable()
        for number, records in lanes.split(link.poll(0 if busy else LESSONS_EVERY)):
            self._work(partial(self._process, number), records)
        if time.monotonic() >= self._next_publication:
            self._publish()
        # Whatever a crash makes us publish again must still be within what the others remember.
        if max(self._engine.published.values(), default=0) > WINDOW // 4:
            self._checkpoint()

    def _process(self, number: int, records: list[Record]) -> Outputs:
        self._engine.labels_behind = self._link.labels_behind
        return self._engine.process_lane(number, records)

    def _follow_the_group(self) -> None:
        for change in self._link.changes():
            if isinstance(change, Assigned):
                self._lanes.grant(change)
                continue
            self._checkpoint()
            with self.engine_access:
                for number in sorted(change.numbers):
                    self._lanes.withdraw(number)
            change.last_commits.set_result(self._link.commits)
        with self.engine_access:
            went_live = self._lanes.advance()
        if went_live:
            self._changed = True
            self._checkpoint()

    def _publish(self) -> None:
        with self.engine_access:
            messages = self._engine.take_messages()
        self._link.publish(messages)
        self._next_publication = time.monotonic() + PUBLISH_EVERY

    def _checkpoint(self) -> None:
        self._publish()
        super()._checkpoint()

    def _save(self) -> int:
        link = self._link
        committed = {partition: commit.offset for partition, commit in link.commits.items()}
        if self._changed or committed != link.reader.offsets():
            self._saved |= link.positions()
            with self.engine_access:
                commits, snapshot = self._lanes.checkpoint(), self._engine.snapshot()
            self._store.save(Checkpoint(engine=snapshot, positions=self._saved))
            link.commits = commits
        return self._store.size()


@contextmanager
def open_worker(config: Config, link: GroupLink) -> Iterator[Worker]:
    with closing(link), Store.open(config.state.dir) as store, ThreadPoolExecutor(1, "refit") as executor:
        checkpoint = store.load()
        snapshot, positions = (checkpoint.engine, checkpoint.positions) if checkpoint else (None, {})
        if snapshot is not None and "group" not in snapshot:
            log.warning(
                "this state was not made by a worker. Its model is kept, so give every worker a copy, "
                "or they will differ. Its waiting events are kept only where Kafka still has them"
            )
            store.waiting.clear()
        engine = GroupEngine(config, store, executor, snapshot, timer=time.perf_counter)
        link.start(positions)
        yield Worker(config, link, engine, store, positions)
