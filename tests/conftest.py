import gc
import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from streamcost.cli import main
from tests.support import quick
from tests.support.apache_kafka.jars import missing_programs
from tests.support.apache_kafka.shared import ask_keeper, keeper
from tests.support.brokers import Broker


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow tests, Kafka, Chromium and daemons")


def pytest_configure(config):
    quick.is_on = config.getoption("quick")
    if not hasattr(config, "workerinput"):  # Only xdist's workers have that.
        stack = ExitStack()
        stack.enter_context(keeper())
        config.add_cleanup(stack.close)


def pytest_collection_modifyitems(config, items):
    if quick.is_on:
        config.hook.pytest_deselected(items=[test for test in items if quick.is_slow(test)])
        items[:] = [test for test in items if not quick.is_slow(test)]


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would go through all that the tests have imported.


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def _java():
    if missing := missing_programs("openssl"):
        give_up = pytest.fail if os.environ.get("STREAMCOST_REQUIRE_KAFKA") else pytest.skip
        give_up(f"running Apache Kafka needs {' and '.join(missing)}")


@pytest.fixture(scope="session")
def listeners(_java):
    """Of the Apache Kafka that all tests share."""
    return ask_keeper()


@pytest.fixture(scope="session")
def broker(request):
    """The cluster named by STREAMCOST_TEST_KAFKA, or else the shared Apache Kafka."""
    return Broker(
        os.environ.get("STREAMCOST_TEST_KAFKA") or request.getfixturevalue("listeners")["PLAINTEXT"]
    )


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH to open the pages in")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def command(capsys):
    """Runs `streamcost` in this process, and gives all that it printed."""

    def run(*arguments, status=0):
        ended = main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert ended == status, printed
        return printed

    return run
