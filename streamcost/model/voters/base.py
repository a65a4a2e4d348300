"""The interface that every voter implements."""

import abc
from collections.abc import Callable
from concurrent.futures import Executor
from typing import ClassVar, NamedTuple

from streamcost.config import Config
from streamcost.events.features import Floats
from streamcost.methods.sampling import ImportanceScale
from streamcost.model.balance import Balance
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved
from streamcost.model.scarcity import Scarcity
from streamcost.model.view import View


class VoterContext(NamedTuple):
    """What a voter is built from. The model updates these statistics before its voters learn."""

    config: Config
    balance: Balance
    scale: ImportanceScale
    scarcity: Scarcity
    executor: Executor
    """Runs long fits in the background."""
    timer: Callable[[], float]
    """A clock for reporting how long something took. Nothing may be scheduled by it."""


class FrozenVoter(NamedTuple):
    """A voter as it stood at one moment. It holds until the voter learns more."""

    vote: Callable[[View], Floats]
    """Gives the log-odds that each event's label is 1."""
    threshold: float | None = None
    """The vote above which it flags when it decides alone. None if it goes by expected cost."""


class Voter(Saved, abc.ABC):
    """An online classifier whose log-odds are one input of the blend."""

    SHARE_ON_TEXT: ClassVar[float] = 1.0
    """Its first weight in the blend on a stream of texts, relative to the others'."""

    @property
    def applies(self) -> bool:
        """False while the stream has had nothing of the kind that it reads."""
        return True

    @abc.abstractmethod
    def learn(self, view: View, lessons: Lessons) -> None:
        """Apply lessons."""

    @abc.abstractmethod
    def frozen(self) -> FrozenVoter | None:
        """The voter as scoring reads it; None until the voter has learned enough to vote."""

    @abc.abstractmethod
    def on_drift(self) -> None:
        """Drift was detected: discount what was learned before."""
