"""The costing voter: River learners that each learn from their own cost-proportionate sample."""

import functools
from collections.abc import Callable

import numpy as np

from streamcost.events.features import Bag, Floats
from streamcost.methods.ensemble import Example, RollingEnsemble
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot
from streamcost.model.status import CostingStatus
from streamcost.model.view import View
from streamcost.model.voters.base import FrozenVoter, Voter, VoterContext
from streamcost.model.voters.members import TOKEN_SLOTS, MemberVote, check_learner, new_member

LIFETIME = 3_000
"""A member is replaced after accepting about this many lessons of the scarcer class."""
TOKEN_GAIN = 10.0
"""Scales tokens up: they are rare and small, so they need larger steps. Part of the state format."""
SMALLEST_TOKEN = 0.06
"""Smaller tokens are dropped: they say little, and a River learner spends time on every entry."""
BIAS = 3.0
"""A constant input in place of River's intercept, which AdaGrad does not update. Part of the state format."""


class CostingVoter(Voter):
    """A rolling costing ensemble (Zadrozny, Langford and Abe, 2003) as a voter."""

    SAVED = ("offered", "accepted")

    def __init__(self, context: VoterContext) -> None:
        self._scale, settings, seed = context.scale, context.config.costing, context.config.seed
        check_learner(settings)
        spawn = functools.partial(new_member, settings, seed)
        self.ensemble = RollingEnsemble(spawn, settings.members, LIFETIME, seed)
        self.offered = self.accepted = 0.0
        """The events that the lessons stood for, and how many of those a member accepts on average."""

    def learn(self, view: View, lessons: Lessons) -> None:
        if not view.dense.size and not len(view.tokens.keys):
            return  # Some of River's trees fix their features by the first example, and this has none yet.
        ratios = self._scale.ratios(lessons.importances)
        dense, tokens, example = _inputs(view)
        self.ensemble.retire_due()
        # Texts are all kept: AdaGrad's first step on a new word is a full one, however small the error.
        keep_rates = np.ones((len(self.ensemble.members), len(lessons)))
        if (wordless := view.words.sizes == 0).any():
            for rates, member in zip(keep_rates, self.ensemble.members, strict=True):
                np.copyto(rates, member.keep_rates(dense, tokens, lessons.labels), where=wordless)
        self.ensemble.offer(
            lessons.rows["id"], lessons.labels, ratios, example, 1 / lessons.weights, keep_rates
        )
        self.offered += float(lessons.weights.sum())
        self.accepted += float(np.minimum(1.0, ratios * lessons.weights).sum())

    def frozen(self) -> FrozenVoter | None:
        shares = zip(self.ensemble.vote_shares().tolist(), self.ensemble.members, strict=True)
        members = [(share, member.frozen()) for share, member in shares if share]
        return FrozenVoter(functools.partial(_vote, members)) if members else None

    def status(self) -> CostingStatus:
        return CostingStatus(self.offered, self.accepted, [sum(m.accepted) for m in self.ensemble.members])

    def on_drift(self) -> None:
        for _ in range(max(1, len(self.ensemble.members) - 1)):
            self.ensemble.replace_oldest()

    def snapshot(self) -> Snapshot:
        members = [
            {"serial": member.serial, "accepted": list(member.accepted), "learner": member.snapshot()}
            for member in self.ensemble.members
        ]
        return super().snapshot() | {"members": members}

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self.ensemble.members = [self.ensemble.spawn(saved["serial"]) for saved in state["members"]]
        for member, saved in zip(self.ensemble.members, state["members"], strict=True):
            member.restore(saved["learner"])
            member.accepted = list(saved["accepted"])


def _vote(members: list[tuple[float, MemberVote]], view: View) -> Floats:
    """The label's log-odds: the members' vote for the cheaper action, less the log cost ratio."""
    inputs, votes = _inputs(view), -view.log_cost_ratio
    for share, log_odds in members:
        votes += share * log_odds(*inputs)
    return votes


def _inputs(view: View) -> tuple[Floats, Bag, Callable[[int], Example]]:
    """The members' inputs: dense columns, tokens, and a function that gives one row as a River dict."""
    dense = np.empty((len(view), 2 + view.dense.shape[1]))
    dense[:, 0], dense[:, 1], dense[:, 2:] = BIAS, view.log_cost_ratio, view.dense
    tokens = view.tokens.where(abs(view.tokens.values) > SMALLEST_TOKEN)
    tokens = Bag(
        tokens.offsets, (tokens.keys & (TOKEN_SLOTS - 1)).astype(np.intp), tokens.values * TOKEN_GAIN
    )
    columns = range(TOKEN_SLOTS, TOKEN_SLOTS + dense.shape[1])

    def example(row: int) -> Example:
        x = dict(zip(columns, dense[row].tolist(), strict=True))
        if len(tokens.keys):
            span = tokens.span(row)
            x.update(zip(tokens.keys[span].tolist(), tokens.values[span].tolist(), strict=True))
        return x

    return dense, tokens, example
