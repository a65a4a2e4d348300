"""The books: a ledger, together with the counts without which its figures cannot be judged."""

from streamcost.engine.labels.blockers import Blockers
from streamcost.engine.labels.scored import Scored
from streamcost.engine.ledger.confusions import Confusions
from streamcost.engine.ledger.coverage import AuditWeights, Coverage
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.model.saved import Saved, Snapshot

OWN = ""
"""The name of an engine's own books, among those that it reports."""


class Books(Saved):
    """The ledger and counts of one run: the live one, a backtest, or a worker that is no longer running.

    The money of classes is in `confusions`, and that of tags in books of their own. `ledger` then only
    numbers the names, and `coverage` counts each of an event's tags.
    """

    SAVED = ("ledger", "coverage", "blockers")

    def __init__(self, *, with_hindsight: bool = False) -> None:
        self.ledger, self.coverage = Ledger(with_hindsight=with_hindsight), Coverage(None)
        self.blockers, self.confusions = Blockers(), Confusions()
        self.tags: dict[int, Books] = {}
        """The books of each tag that has had an event, by its key."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Books":
        books = cls(with_hindsight=snapshot["ledger"]["hindsight"] is not None)
        books.restore(snapshot)
        return books

    @property
    def audit_weights(self) -> AuditWeights:
        """The audit weights, which stay the same until the step closes."""
        return AuditWeights(
            self.coverage.unreported, {tag: own.coverage.unreported for tag, own in self.tags.items()}
        )

    def of_tag(self, tag: int) -> "Books":
        """A tag's books. They are empty, and not kept, until something is entered in them."""
        books = self.tags.get(tag) or Books()
        books.share_names(self)
        books.coverage.audit_rate = self.coverage.audit_rate
        return books

    def count_events(self, entries: Entries) -> None:
        """Count events as they are decided."""
        if not len(entries):
            return
        for rows in entries.tags:
            self._kept(int(rows["tag"][0]))._count(rows)
        for rows in entries.tags or [entries.scored]:
            self._count(rows)

    def book(self, entries: Entries) -> None:
        self._cover(entries)
        if entries.scored["chosen"].any():
            self.confusions.book(entries.scored, entries.weights)
        elif entries.scored["tag"].any():
            for tag, own in entries.by_tag():
                self._kept(tag).ledger.book(own)
                self.tags[tag]._cover(own)
        else:
            self.ledger.book(entries)

    def close_step(self) -> None:
        for books in (self, *map(self.of_tag, self.tags)):
            books.coverage.close_step()

    def share_names(self, other: "Books") -> None:
        """Use the other's numbers and names, since waiting events refer to those."""
        ours, theirs = self.ledger, other.ledger
        ours.policies, ours.actions, ours.rules = theirs.policies, theirs.actions, theirs.rules
        self.confusions.names, self.confusions.tables = other.confusions.names, other.confusions.tables

    def subtract(self, earlier: "Books") -> None:
        """Keep only what has been added since an earlier state of these same books."""
        self.ledger.subtract(earlier.ledger)
        self.confusions.subtract(earlier.confusions)
        self.coverage.events -= earlier.coverage.events
        self.coverage.labelled -= earlier.coverage.labelled
        self.coverage.asks -= earlier.coverage.asks
        for tag, books in earlier.tags.items():
            self._kept(tag).subtract(books)

    def snapshot(self) -> Snapshot:
        tags = {str(tag): Saved.snapshot(books) for tag, books in self.tags.items()}
        return super().snapshot() | {"confusions": self.confusions.snapshot(), "tags": tags}

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        if "tags" in state:
            self.confusions.restore(state["confusions"])
            self.tags = {int(tag): Books.of(saved) for tag, saved in state["tags"].items()}

    def _kept(self, tag: int) -> "Books":
        return self.tags.setdefault(tag, self.of_tag(tag))

    def _count(self, scored: Scored) -> None:
        self.coverage.count_events(scored)
        if scored["chosen"].any():
            self.confusions.count_decisions(scored)
        if scored["blocked_elsewhere"].any():
            self.ledger.elsewhere.count(scored.compress(scored["blocked_elsewhere"]))

    def _cover(self, entries: Entries) -> None:
        self.coverage.count_labels(entries.take(~entries.scored["blocked"] | bool(self.ledger.hindsight)))
