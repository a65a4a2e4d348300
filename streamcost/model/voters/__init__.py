"""The voters. Each turns lessons into log-odds that the label is 1.

To add one, subclass `Voter` in this folder, list it here, and append its name to `VoterName` in the settings.
"""

from collections.abc import Callable

from streamcost.config.settings import VoterName
from streamcost.model.voters.base import Voter, VoterContext
from streamcost.model.voters.bmpm import BmpmVoter
from streamcost.model.voters.costing import CostingVoter
from streamcost.model.voters.linear import LinearVoter
from streamcost.model.voters.trees import TreeVoter
from streamcost.model.voters.vectors import VectorVoter

VOTER_CLASSES: dict[VoterName, Callable[[VoterContext], Voter]] = {
    "costing": CostingVoter,
    "bmpm": BmpmVoter,
    "linear": LinearVoter,
    "trees": TreeVoter,
    "vectors": VectorVoter,
}
