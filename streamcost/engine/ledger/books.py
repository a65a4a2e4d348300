"""The books: a ledger, together with the counts without which its figures cannot be judged."""

from streamcost.engine.labels.blockers import Blockers
from streamcost.engine.labels.scored import Scored
from streamcost.engine.ledger.coverage import Coverage
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.model.saved import Saved, Snapshot

OWN = ""
"""The name of an engine's own books, among those that it reports."""


class Books(Saved):
    """The ledger and counts of one run: the live one, a backtest, or a worker that is no longer running."""

    SAVED = ("ledger", "coverage", "blockers")

    def __init__(self, *, with_hindsight: bool = False) -> None:
        self.ledger, self.coverage = Ledger(with_hindsight=with_hindsight), Coverage(None)
        self.blockers = Blockers()

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Books":
        books = cls(with_hindsight=snapshot["ledger"]["hindsight"] is not None)
        books.restore(snapshot)
        return books

    def count_events(self, scored: Scored) -> None:
        """Count events as they are decided."""
        self.coverage.count_events(scored)
        if scored["blocked_elsewhere"].any():
            self.ledger.elsewhere.count(scored.compress(scored["blocked_elsewhere"]))

    def book(self, entries: Entries) -> None:
        self.ledger.book(entries)
        self.coverage.count_labels(entries.take(~entries.scored["blocked"] | bool(self.ledger.hindsight)))

    def share_names(self, other: "Books") -> None:
        """Use the other's numbers for policies, actions and rules, since waiting events refer to those."""
        ours, theirs = self.ledger, other.ledger
        ours.policies, ours.actions, ours.rules = theirs.policies, theirs.actions, theirs.rules

    def subtract(self, earlier: "Books") -> None:
        """Keep only what has been added since an earlier state of these same books."""
        self.ledger.subtract(earlier.ledger)
        self.coverage.events -= earlier.coverage.events
        self.coverage.labelled -= earlier.coverage.labelled
        self.coverage.asks -= earlier.coverage.asks
