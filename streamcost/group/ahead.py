"""Scoring ahead: a worker scores a partition's new events while its waiting ones are being rebuilt.

It only decides, publishes and tells the history. Once the rebuild is over, the engine reads the same records
again, with their labels, and lets the events wait with the decisions that they were given here. So nothing is
joined, booked or learned out of order.

It knows only the repeats of its own events. The engine later takes the others out of the history.
"""

from collections import OrderedDict

import msgspec
import numpy as np

from streamcost.engine import Engine, Outputs
from streamcost.engine.labels.settlement import Arrivals
from streamcost.engine.partition import Partition
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.records import Prediction
from streamcost.group.handover import Handover
from streamcost.group.recovery import RecoverablePartition
from streamcost.state.stored_engine import StoredEngine

_RECENT_EVENTS = 50_000


class AheadScorer:
    """Scores one partition ahead of its rebuild."""

    def __init__(self, stored: StoredEngine, engine: Engine, partition: RecoverablePartition) -> None:
        self._stored, self._engine, self._partition = stored, engine, partition
        self.front = Partition(partition.number, engine.config, partition.join, partition.budgets)
        """A partition that keeps the new events' time, which is a whole wait ahead of the rebuild's."""
        self._recent = OrderedDict[str, Prediction]()

    def handover(self, received: Handover) -> Handover:
        """The handover to commit meanwhile. The next owner rebuilds the same, but repeats no prediction."""
        _, offset = self._partition.scored_until or ("", 0)
        periods = received.periods | self._partition.budgets.current_periods(self.front.now)
        return msgspec.structs.replace(received, scored_until=offset, periods=periods)

    def score(self, batch: Batch) -> Outputs:
        """Score the partition's events, from where the last call left off."""
        engine, front, outputs = self._engine, self.front, Outputs(self.front.number)
        self._partition.scored_until = batch.sources[-1], int(batch.offsets[-1]) + 1
        if not len(events := batch.where(batch.scorable).counted_as(engine.next_count)):
            return outputs
        events = events.with_columns(labels=np.full(len(events), NO_LABEL, np.int32))
        keys, budgets = events.keys.tolist(), self._partition.budgets
        first_rows = {key: row for row, key in reversed(list(enumerate(keys)))}
        is_new = np.array(
            [key not in self._recent and first_rows[key] == row for row, key in enumerate(keys)]
        )
        events = engine.feed.add_features(front, Arrivals(events, is_new, []), [])
        engine.feed.share_as_uncounted(front, events.where(~is_new))
        scored = engine.task.score(events).honouring(engine.answers).paid_from(budgets, front.now, is_new)
        predictions = list(map(self._first_prediction, keys, scored.predictions(self._stored.monitors.warn)))
        while len(self._recent) > _RECENT_EVENTS:
            self._recent.popitem(last=False)
        engine.publish(scored, predictions, is_new, outputs)
        front.watermark.observe(events.where(is_new))
        front.watermark.tick()
        budgets.close_step(front.now)
        if outputs.answers and (book := self._stored.answers):
            # The rebuild may still need the answer of an event that has now been sent again.
            earlier = book.find([answer.key for answer in outputs.answers])
            outputs.answers = [answer for answer in outputs.answers if answer.key not in earlier]
            self._stored.keep_answers(outputs.answers)
        return outputs

    def _first_prediction(self, key: str, own: Prediction) -> Prediction:
        """The prediction to publish, which for a repeat is the decision of its first copy."""
        first = self._recent.setdefault(key, own)
        return own if first is own else msgspec.structs.replace(first, id=own.id, fields=own.fields)
