"""The interface that every voter implements."""

import abc

from streamcost.events.features import Floats
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved
from streamcost.model.view import View


class Voter(Saved, abc.ABC):
    """An online classifier whose log-odds are one input of the blend."""

    @abc.abstractmethod
    def learn(self, view: View, lessons: Lessons) -> None:
        """Apply lessons."""

    @abc.abstractmethod
    def vote(self, view: View) -> Floats | None:
        """The log-odds that each label is 1, or None until it has learned enough to vote."""

    @abc.abstractmethod
    def on_drift(self) -> None:
        """Drift was detected: discount what was learned before."""
