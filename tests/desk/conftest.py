from contextlib import closing

import pytest

from tests.support.desk import LocalDesk


@pytest.fixture
def desk_with(tmp_path, stack):
    return lambda **sections: stack.enter_context(closing(LocalDesk(tmp_path, **sections)))


@pytest.fixture
def desk(desk_with):
    return desk_with()
