from contextlib import ExitStack

import pytest

from streamcost.config import config_of
from tests.support.payments import COSTS
from tests.support.peer import Peer


@pytest.fixture
def new_worker(tmp_path_factory):
    """Makes workers with empty disks, from the sections of a config."""
    with ExitStack() as stack:

        def new_worker(decision=(), **sections):
            settings = {"costs": COSTS, "decision": {"reasons": 0, **dict(decision)}} | sections
            return stack.enter_context(Peer(config_of(settings), tmp_path_factory.mktemp("worker")))

        yield new_worker
