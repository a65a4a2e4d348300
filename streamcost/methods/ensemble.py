"""A rolling ensemble of River learners, each fed its own cost-proportionate rejection sample."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamcost.methods.sampling import Floats, rejection_weights, uniforms

if TYPE_CHECKING:
    from river.base import Classifier

Example = dict[Any, Any]

MAX_REPEATS = 50


class Member:
    """One learner, and how many examples of each class it has accepted."""

    def __init__(self, learner: "Classifier", serial: int) -> None:
        self.learner = learner
        self.serial = serial
        self.accepted = [0, 0]
        # A pipeline takes **params and silently drops a weight, so only a declared `w` counts.
        self.takes_weights = "w" in inspect.signature(learner.learn_one).parameters

    @property
    def wear(self) -> float:
        """Grows to 1 if something other than age, such as its size, limits this member's life."""
        return 0.0

    def learn(self, examples: Sequence[Example], labels: Sequence[bool], weights: Sequence[float]) -> None:
        learn_one: Callable[..., object] = self.learner.learn_one
        for x, y, w in zip(examples, labels, weights, strict=True):
            self.accepted[y] += 1
            if self.takes_weights:
                learn_one(x, y, w=w)
            else:
                for _ in range(min(round(w), MAX_REPEATS)):
                    learn_one(x, y)

    def probability(self, x: Example) -> float:
        try:
            chances = self.learner.predict_proba_one(x)
        except NotImplementedError:
            return float(bool(self.learner.predict_one(x)))
        return float(chances.get(True, 0.0)) if chances else 0.5


M = TypeVar("M", bound=Member)


class RollingEnsemble(Generic[M]):
    """`size` members, oldest first. One retires after about `lifetime` accepted examples of each class.

    Age is counted in the scarcer class, so that a flood of negatives never retires the members who have
    seen the few positives. `spawn` makes a member from its serial number.
    """

    def __init__(self, spawn: Callable[[int], M], size: int, lifetime: int, seed: int) -> None:
        self.spawn = spawn
        self.seed = seed
        self.generation = max(1, lifetime // size)
        self.members = [spawn(serial) for serial in range(size)]

    def offer(
        self,
        counts: NDArray[Any],
        labels: NDArray[np.bool_],
        ratios: Floats,
        example: Callable[[int], Example],
        gates: Floats | float = 1.0,
        interests: Floats | float = 1.0,
    ) -> None:
        """Let each member draw its own sample from some examples.

        `counts` number the examples and so fix the draws, `ratios` are their c / Z, and `example(row)`
        builds one, which is done only if some member accepts it. `interests` has a row for each member.
        """
        draws = np.array([uniforms(counts, self.seed, member.serial) for member in self.members])
        weights = rejection_weights(ratios, draws, gates, interests)
        examples = {row: example(row) for row in np.flatnonzero(weights.any(axis=0)).tolist()}
        for member, own, luck in zip(self.members, weights, draws, strict=True):
            if len(rows := np.flatnonzero(own)):
                # Rounded at random, the number of repeats is right on average.
                own = own if member.takes_weights else np.floor(own + luck)
                member.learn([examples[i] for i in rows.tolist()], labels[rows].tolist(), own[rows].tolist())

    def replace_oldest(self) -> None:
        self.members = [*self.members[1:], self.spawn(self.members[-1].serial + 1)]

    def trust(self) -> Floats:
        """Each member's share of the vote. A newcomer earns its share over one generation.

        All zeros until some member has accepted both classes.
        """
        ages = np.array([min(*member.accepted, self.generation) for member in self.members], dtype=float)
        return np.asarray(ages / max(ages.sum(), 1.0))

    def probability(self, x: Example) -> float:
        """The mean vote that flagging is the cheaper action; one half while no member can vote."""
        shares = zip(self.members, self.trust().tolist(), strict=True)
        return 0.5 + sum(share * (member.probability(x) - 0.5) for member, share in shares if share)

    def retire_due(self) -> None:
        newest, oldest = self.members[-1], self.members[0]
        # The founders are all of one age; the first leaves only after a whole lifetime.
        generations = len(self.members) if oldest.serial == 0 else 1
        if max(min(newest.accepted) / self.generation, newest.wear * len(self.members)) >= generations:
            self.replace_oldest()
