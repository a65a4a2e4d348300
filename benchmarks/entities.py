"""Memory, checkpoints and restarts with a history of five million cards.

python -m benchmarks.entities [--cards N]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.processes import PAYMENT_COSTS, STREAMCOST, usage
from streamcost.config import load_config
from streamcost.events.decoder import Decoder
from streamcost.events.table import Table, TableRecords
from streamcost.opening import open_engine

CONFIG = PAYMENT_COSTS + '[history]\nkeys = ["card"]\nvalues = ["amount"]\n[labels]\nmax_waiting = 100_000\n'
EVENTS_A_CHECKPOINT, CHECKPOINTS = 10_000, 400
"""Ten seconds at 1,000 events a second. So many take the stored log past its first rewrites."""


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1_024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, default=5_000_000)
    cards, generator = parser.parse_args().cards, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "cards.toml")).write_text(CONFIG)
        config, state = load_config(path), Path(scratch, "state")
        decoder, seconds = Decoder(config), []
        with open_engine(config, state) as stored:
            for first in range(0, cards + CHECKPOINTS * EVENTS_A_CHECKPOINT, EVENTS_A_CHECKPOINT):
                ids = np.arange(first, first + EVENTS_A_CHECKPOINT)
                columns = {
                    "id": ids,
                    "time": 1_767_225_600 + ids / 1_000,
                    "card": ids if first < cards else generator.integers(cards, size=len(ids)),
                    "amount": generator.lognormal(4, 1, len(ids)),
                }
                batch = decoder.decode(TableRecords("cards", first, Table(columns)))
                with stored.changing() as engine:
                    if first // EVENTS_A_CHECKPOINT % 20 == 0:
                        engine.process(batch)
                    else:  # The history alone, which spares the time of scoring.
                        now = engine.assignment.partitions[0].now
                        engine.history.observe(
                            engine.history.sightings_of(batch, batch.scorable, now, np.inf)
                        )
                began = time.perf_counter()
                stored.save({})
                seconds.append(time.perf_counter() - began)
            entities, size = stored.status().entities, stored.store.size()
        print(f"{entities:,} entities: peak {peak_megabytes():,.0f} MB, state {size / 1e6:,.0f} MB")
        usual = statistics.median(seconds[-CHECKPOINTS:])
        print(f"Checkpoints: median {usual:.2f} s, longest {max(seconds):.2f} s")
        (events := Path(scratch, "one.jsonl")).write_text('{"id": "last", "card": 1, "amount": 1}\n')
        restart = usage(STREAMCOST, "replay", path, events, "--state", state)
        print(f"A start, one prediction and a stop: {restart.wall:.1f} s, peak {restart.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
