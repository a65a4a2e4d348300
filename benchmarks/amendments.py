"""How long POST /score takes: idle, and during a wave of corrections, an undo and a forget.

python -m benchmarks.amendments FOLDER [--earlier DIR]

The daemon has read the first labelled `payments` from a file. With the checkout of an earlier release in DIR,
a daemon of that release runs too. The two then get the idle requests in turn.
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.processes import importing
from benchmarks.score_latency import timed_requests
from benchmarks.speed import HISTORY, labelled_payments, row
from tests.support.daemon import RunningDaemon, streamcost, write_config
from tests.support.payments import COSTS, label_of

READ, CORRECTIONS, FOLLOWING, ROUNDS = 60_000, 2_000, 10_000, 20
FILES = {"events": "events.jsonl", "predictions": "predictions.jsonl"}


class Shop:
    """A daemon on a file that grows."""

    def __init__(self, stack, checkout):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._file, self._sent = stack.enter_context((folder / FILES["events"]).open("w")), 0
        self.config = write_config(folder, files=FILES, costs=COSTS, history=HISTORY, state={})
        self.daemon = stack.enter_context(RunningDaemon(self.config, importing(checkout)))

    def send(self, records):
        self._file.write("".join(f"{json.dumps(record)}\n" for record in records))
        self._file.flush()
        self._sent += len(records)
        self.daemon.until(lambda: self.daemon.metric("records_total") == self._sent, timeout=600, every=0.5)

    def command(self, name, *arguments):
        streamcost(name, self.config, *arguments, "--yes", check=True)


def report(state, results):
    median, tail, worst = np.percentile([milliseconds for milliseconds, _ in results], [50, 99, 100])
    row(state, f"{len(results):,}", f"{median:.2f}", f"{tail:.1f}", f"{worst:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--earlier", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    events = labelled_payments(arguments.folder, READ + FOLLOWING)
    read, following = events[:READ], events[READ:]
    asked = [{name: value for name, value in event.items() if name != "label"} for event in following]
    reversed_labels = [label_of(event | {"label": 1 - event["label"]}) for event in read[:CORRECTIONS]]

    row("The daemon", "Requests", "Median ms", "99% ms", "Worst ms")
    row(*["---"] * 5)
    with ExitStack() as stack:
        shops = {"idle": (shop := Shop(stack, None))}
        if arguments.earlier:
            shops["idle, the earlier release"] = Shop(stack, arguments.earlier)
        idle = {name: [] for name in shops}
        for each in shops.values():
            each.send(read)
        for start in range(0, 50 * ROUNDS, 50):
            for name, each in shops.items():
                idle[name] += timed_requests(each.daemon, asked[start : start + 50])
        for name, results in idle.items():
            report(name, results)

        jobs = {
            f"{CORRECTIONS:,} corrections, and a backlog": lambda: shop.send([*reversed_labels, *following]),
            "an undo": lambda: shop.command("undo", "--since", f"{read[READ // 10]['time']}Z"),
            "a forget": lambda: shop.command("forget", f"customer={read[0]['customer']}"),
        }
        pool = stack.enter_context(ThreadPoolExecutor(1))
        for name, job in jobs.items():
            done, results, requests = pool.submit(job), [], cycle(asked)
            while not done.done():
                results += timed_requests(shop.daemon, [next(requests) for _ in range(50)])
            done.result()
            report(name, results)
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
