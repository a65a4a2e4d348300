"""Forwarding: how a label reaches its event when the two are in different partitions.

1. A label that meets no event keeps waiting in its home partition, and is offered to all through the log.
2. The partition where its event waits, or arrives later, applies it and publishes a claim.
3. The claim ends the label's wait at home. So one that nobody claims is counted as unmatched, once.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamcost.engine import Engine, Outputs
from streamcost.engine.labels.waiting import Label
from streamcost.engine.partition import MOST_WAITS_FOR_AN_EVENT
from streamcost.engine.undo.amendments import Erasure, event_hashes
from streamcost.engine.undo.provenance import were_undone
from streamcost.group.holdings import Holding, Holdings
from streamcost.group.messages import News
from streamcost.group.rebuild import Rebuild
from streamcost.state.forwarded import Claim, Forwarded, ForwardedTable, LabelId, Offer

_WAITS_KEPT = MOST_WAITS_FOR_AN_EVENT + 1
"""How many waits an offer is kept for: until its event comes, then while that waits, for a rebuild."""


class _Match(NamedTuple):
    forwarded: Forwarded
    event_offset: int


class Forwarding:
    """Offers a worker's unmatched labels to the group, and applies other workers' offers to its events."""

    def __init__(self, engine: Engine, holdings: Holdings, table: ForwardedTable) -> None:
        self._engine, self._holdings, self._table = engine, holdings, table
        self._news = News()

    def take_news(self) -> News:
        news, self._news = self._news, News()
        return news

    def follow_up(self, outputs: Outputs) -> Outputs:
        """Offer the unmatched labels in these outputs, and apply forwarded labels to their new events."""
        holding = self._holdings.held[outputs.partition]
        self._offer(holding, outputs.strays)
        return self._apply(holding, self._matches(holding, self._table.get(outputs.new_keys)))

    def read(self, news: News, log_offset: int) -> list[Outputs]:
        offered = self._table.add(news.offers, log_offset)
        self._table.claim(news.claims, log_offset)
        outputs = []
        if foreign := [f.offer for f in offered if f.offer.home not in self._holdings.partitions]:
            outputs.append(self._engine.note_strays([self._as_label(offer) for offer in foreign]))
        for number in sorted(self._holdings.partitions):
            holding = self._holdings.held[number]
            self._drop_strays(holding, [claim.id for claim in news.claims if claim.home == number])
            if matches := self._matches(holding, offered):
                already = [match for match in matches if match.forwarded.offer.booked]
                self._restore(holding, already)
                outputs.append(self._apply(holding, [m for m in matches if not m.forwarded.offer.booked]))
        if offered:
            self._expire()
        return outputs

    def restore(self, rebuild: Rebuild) -> None:
        """Bring a rebuilt partition to where its last owner was with the log."""
        holding, until = rebuild.holding, rebuild.handover.log_offset or 0
        has_reread = next(iter(holding.marks.positions.values())) > rebuild.first_offset
        for some in self._table.scan(0 if has_reread else holding.log_offset):
            past = [forwarded for forwarded in some if forwarded.offered_at < until or forwarded.offer.booked]
            missed = [
                match
                for match in self._matches(holding, past)
                if match.forwarded.offered_at >= holding.log_offset
                or match.event_offset >= rebuild.first_offset
            ]
            self._restore(holding, missed)
            self._drop_claimed(
                holding, [f for f in some if f.claimed_at is not None and f.claimed_at < until]
            )

    def catch_up(self, rebuild: Rebuild) -> list[Outputs]:
        """Apply the labels that were forwarded since the handover. The partition has to be live."""
        holding, handover = rebuild.holding, rebuild.handover
        since, outputs = max(handover.log_offset or 0, holding.log_offset), []
        for some in self._table.scan(since):
            fresh = [f for f in some if f.offered_at >= since and not f.offer.booked]
            outputs.append(self._apply(holding, self._matches(holding, fresh)))
            self._drop_claimed(holding, some)
        if handover.log_offset is None:  # Its last owner forwarded nothing.
            for labels in holding.store.scan_labels():
                self._offer(holding, labels, booked=not handover.is_from_worker)
        return outputs

    def erase(self, erasure: Erasure) -> None:
        for some in self._table.scan(0):
            keys = [forwarded.offer.id.key for forwarded in some]
            self._table.remove(itertools.compress(keys, erasure.names(event_hashes(keys))))

    def _offer(self, holding: Holding, strays: Sequence[Label], *, booked: bool = False) -> None:
        if not strays or self._holdings.partition_count == 1:
            return
        home = holding.partition.number
        self._news.offers += [
            Offer(_id_of(x), home, x.since, x.value, x.outcome, booked, x.origin, x.heard, x.detail)
            for x in strays
        ]
        # A label that is read again after a crash may have been claimed before it.
        self._drop_claimed(holding, self._table.get([label.key for label in strays]))

    def _matches(self, holding: Holding, candidates: Iterable[Forwarded]) -> list[_Match]:
        """The offers whose event waits here. A claimed one is not for a later event with the same id."""
        number = holding.partition.number
        foreign = [forwarded for forwarded in candidates if forwarded.offer.home != number]
        if undos := holding.partition.undos:
            undone = were_undone([self._as_label(forwarded.offer) for forwarded in foreign], undos)
            foreign = list(itertools.compress(foreign, ~undone))
        events = holding.store.get(list({forwarded.offer.id.key for forwarded in foreign}))
        offsets = dict(zip(events.keys, events.rows["offset"].tolist(), strict=True))
        return [
            _Match(forwarded, offset)
            for forwarded in foreign
            if (offset := offsets.get(forwarded.offer.id.key)) is not None
            and (forwarded.claimant, forwarded.event_offset) in ((None, None), (number, offset))
        ]

    def _apply(self, holding: Holding, matches: Sequence[_Match]) -> Outputs:
        return self._engine.match(self._claim(holding, matches), holding.partition.number)

    def _restore(self, holding: Holding, matches: Sequence[_Match]) -> None:
        """Give events their labels without booking or learning them, which has been done."""
        partition = holding.partition
        partition.join.match(self._claim(holding, matches), self._engine.moment(partition))

    def _claim(self, holding: Holding, matches: Sequence[_Match]) -> list[Label]:
        labels = []
        for (offer, _, claimed_at, *_), event_offset in matches:
            if claimed_at is None:
                self._news.claims.append(Claim(offer.id, offer.home, holding.partition.number, event_offset))
            labels.append(self._as_label(offer))
        return labels

    def _as_label(self, offer: Offer) -> Label:
        key, source, offset = offer.id
        rest = offer.value, source, offset, offer.outcome, offer.origin, offer.heard, offer.detail
        return Label(self._engine.next_count, key, offer.since, *rest)

    def _drop_claimed(self, holding: Holding, candidates: Iterable[Forwarded]) -> None:
        number = holding.partition.number
        claimed = [f.offer.id for f in candidates if f.offer.home == number and f.claimed_at is not None]
        self._drop_strays(holding, claimed)

    def _drop_strays(self, holding: Holding, claimed: Sequence[LabelId]) -> None:
        if claimed:
            ids = set(claimed)
            labels = holding.store.pop_labels(list({label_id.key for label_id in ids}))
            holding.store.keep_labels(kept := [label for label in labels if _id_of(label) not in ids])
            holding.partition.join.count_out_labels(len(labels) - len(kept))

    def _expire(self) -> None:
        labels = self._engine.config.labels
        times = [holding.partition.now for holding in self._holdings.held.values()]
        slowest = None if None in times else min(filter(None, times), default=None)
        self._table.expire(
            None if slowest is None else slowest - _WAITS_KEPT * labels.wait, labels.max_waiting
        )


def _id_of(label: Label) -> LabelId:
    return LabelId(label.key, label.source, label.offset)
