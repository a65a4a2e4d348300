"""When routine checkpoints are taken, which sets how many predictions a kill repeats."""

import threading
import time

from streamcost.config import load_config
from streamcost.events.batch import EMPTY
from streamcost.opening import open_engine
from streamcost.serve.loop import Loop
from streamcost.transport import Transport
from tests.support.daemon import write_config


def test_a_checkpoint_that_falls_due_during_a_poll_is_taken_before_the_next(tmp_path):
    config = load_config(write_config(tmp_path, state={"checkpoint_every": "1ms"}))
    calls, on_the_disk = [], threading.Event()

    class Quiet(Transport):
        def poll(self, timeout):
            """Lasts until the checkpoint before it is on the disk, and then far longer than the interval."""
            on_the_disk.wait(30 if calls[-1:] == ["save"] else 0)
            on_the_disk.clear()
            time.sleep(0.2)
            calls.append("poll")
            self.ended = calls.count("poll") == 4
            return EMPTY

        def positions(self):
            calls.append("save")
            return {}

    with open_engine(config, config.state.dir) as stored:
        sync = stored.store.sync
        stored.store.sync = lambda: (sync(), on_the_disk.set())
        Loop(stored, Quiet()).run()
    assert calls[:8] == ["poll", "save"] * 4
