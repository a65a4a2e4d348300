from contextlib import ExitStack

import pytest

from streamcost.config import config_of
from tests.support.payments import COSTS
from tests.support.peer import Peer


@pytest.fixture
def new_worker(tmp_path_factory):
    """Makes workers with empty disks, from the sections of a config."""
    with ExitStack() as stack:
        yield lambda **sections: stack.enter_context(
            Peer(config_of({"costs": COSTS} | sections), tmp_path_factory.mktemp("worker"))
        )
