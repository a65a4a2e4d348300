"""Kills a daemon at seeded moments while a stream is arriving."""

import random
import time
from collections import Counter

from streamcost.config import load_config
from streamcost.monitor.status import status_of
from streamcost.opening import open_copy
from streamcost.state.store import Store
from tests.support.daemon import RunningDaemon

# The shares of the daemon's lives in which the broker meets each fault.
BROKER_FAULTS = {"none": 0.65, "freeze": 0.3, "crash": 0.05}


def run_with_kills(broker, config, batches, seed, *, node=None):
    """Write one batch, {topic: records}, in each life of the daemon; then let a last life finish.

    Given the broker's `node`, it also freezes or crashes that in some lives. Returns how often it did which.
    """
    generator, kafka, faults = random.Random(seed), load_config(config).kafka, Counter()
    for batch in batches:
        with RunningDaemon(config) as daemon:
            if generator.random() < 0.15:
                time.sleep(generator.uniform(0, 1))
            else:
                daemon.until(daemon.is_ready, every=0.02)
            for topic, records in batch.items():
                broker.write(topic, records)
            fault = generator.choices([*BROKER_FAULTS], BROKER_FAULTS.values())[0] if node else "none"
            faults[fault] += 1
            if fault == "freeze":
                with node.frozen():
                    time.sleep(generator.uniform(0, 1))
            elif fault == "crash":
                node.kill()
                node.ensure_serving()
            time.sleep(generator.uniform(0, 1.5 if fault == "crash" else 0.3))
            assert daemon.process.poll() is None
    with RunningDaemon(config) as daemon:
        daemon.until(daemon.is_ready)
        daemon.until(lambda: broker.settled(kafka.group, *batches[0]))
        daemon.stop()
    return faults


def stored_status(path):
    """The engine's status in the last checkpoint of the config's state."""
    config = load_config(path)
    with Store.read(config.state.dir) as store, open_copy(config, store.load()) as copy:
        return status_of(*copy)


def cut(records, parts):
    return [
        records[len(records) * part // parts : len(records) * (part + 1) // parts] for part in range(parts)
    ]
