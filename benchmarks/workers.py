"""Groups of 1, 2 and 4 workers on four partitions: savings, CPU per event, and the shared cost of lessons.

python -m benchmarks.workers DATA/credit.toml DATA/credit.parquet [--earlier DIR]

With the checkout of an earlier release in DIR, it only compares the ceilings of the two.
"""

import argparse
import json
import tempfile
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from benchmarks.processes import importing
from benchmarks.speed import in_turns
from streamcost.config import config_of
from streamcost.events.costs import costs_under
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from tests.support.brokers import faulty_broker
from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import replayed
from tests.support.peer import Peer
from tests.support.waiting import eventually

PARTITIONS = 4
POLL_RECORDS = 500


def savings(config, events, predictions):
    """Against the cheaper of never and always flagging."""
    decoder, flags = Decoder(config), {prediction["id"]: prediction["flag"] for prediction in predictions}
    costs = decoder.decode([Record("events", offset, event) for offset, event in enumerate(events)]).costs
    to_pass, to_flag = costs_under(np.array([event["label"] for event in events]), costs).T
    spent = np.where([flags[event["id"]] for event in events], to_flag, to_pass).sum()
    return 1 - spent / min(to_pass.sum(), to_flag.sum())


def run_group(settings, laps, size, checkout=None):
    """The predictions, the log, and by lap a worker's CPU seconds per event of its own, trainer included."""
    with ExitStack() as stack:
        broker = stack.enter_context(faulty_broker())
        kafka = broker.kafka_section(PARTITIONS, client="confluent", lessons=broker.topic("lessons"))
        kafka["options"]["session_timeout_ms"] = 8_000  # The mock cluster's rebalances take about as long.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        configs = [write_config(folder / str(n), **settings, kafka=kafka, state={}) for n in range(size)]
        workers = [stack.enter_context(RunningDaemon(config, importing(checkout))) for config in configs]
        eventually(lambda: all(worker.partitions() == PARTITIONS // size for worker in workers), timeout=200)
        used = []

        def read_the_clocks():
            used.append(sum(worker.cpu_seconds() for worker in workers))

        read_the_clocks()
        predictions, log = broker.stream(kafka, laps, read_the_clocks)
    return list(map(json.loads, predictions)), log, np.diff(used) / list(map(len, laps))


def added_cost(one, four):
    """The CPU seconds that each further worker adds to an event. The ceiling is its inverse."""
    return (four - one) / 3


def compare_ceilings(settings, events, earlier, turns):
    """From a cold start, and in a second lap of the same events under new ids, when the model is mature."""
    laps = [events, [event | {"id": f"{event['id']} again"} for event in events]]
    names = {None: "this one", earlier: "the earlier one"}
    groups = [(checkout, size) for size in (1, 4) for checkout in names]
    costs = in_turns(lambda group: run_group(settings, laps, group[1], group[0])[2], groups, turns)
    print(
        "| Release | Lap | 1 worker | 4 workers | Each further one adds | Ceiling |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for checkout, name in names.items():
        for lap, (one, four) in enumerate(zip(costs[checkout, 1], costs[checkout, 4], strict=True), 1):
            added = added_cost(one, four)
            shown = " | ".join(f"{1e6 * cost:.0f} µs" for cost in (one, four, added))
            print(f"| {name} | {lap} | {shown} | {1 / added:,.0f} |")


def new_worker(stack, config, log):
    """A worker without a broker, which has one partition and has read these messages of the log."""
    worker = stack.enter_context(Peer(config))
    worker.start(0, {"events": 0})
    worker.read(log)
    return worker


def work_through(worker, events):
    """As a lone worker would. Gives its predictions and its messages to the log."""
    predictions, log = [], []
    for start in range(0, len(events), POLL_RECORDS):
        numbered = enumerate(events[start : start + POLL_RECORDS], start)
        outputs = worker.process([Record("events", offset, event) for offset, event in numbered])
        worker.read(messages := worker.messages())
        predictions += [{"id": prediction.id, "flag": prediction.flag} for prediction in outputs.predictions]
        log += messages
    return predictions, log


def report_shared_cost(config, log, events):
    with ExitStack() as stack:
        began = time.process_time()
        lessons = new_worker(stack, config, log).engine.task.model.version
        seconds = time.process_time() - began
    print(
        f"\nReading the lessons: {lessons / len(events):.1%} of events, {1e6 * seconds / lessons:.0f} µs and "
        f"{sum(map(len, log)) / lessons:.0f} bytes a lesson, {1e6 * seconds / len(events):.1f} µs an event\n"
    )


def report_newcomers(config, events):
    """Workers that join after three quarters of the stream, judged on the last quarter."""
    past, future = events[: len(events) * 3 // 4], events[len(events) * 3 // 4 :]
    with ExitStack() as stack:
        _, log = work_through(new_worker(stack, config, []), past)
    print("| Log left | Lessons read | Positives among them | Savings from there on |\n|---|---|---|---|")
    for share in (1, 0.5, 0.25, 0.1):
        with ExitStack() as stack:
            worker = new_worker(stack, config, log[-max(1, int(share * len(log))) :])
            negatives, positives = worker.status.lessons
            result = savings(config, future, work_through(worker, future)[0])
        print(f"| {share:.0%} | {negatives + positives:,} | {positives:,} | {result:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("stream", type=Path, help="a Parquet file with the fields id and label")
    parser.add_argument("--learn-from", type=float, default=1.0, metavar="SHARE")
    parser.add_argument("--earlier", type=Path, metavar="DIR")
    parser.add_argument(
        "--turns", type=int, default=3, help="of each group that is compared; the median counts"
    )
    arguments = parser.parse_args()
    settings = tomllib.loads(arguments.config.read_text()) | {"model": {"learn_from": arguments.learn_from}}
    config = config_of(settings)
    events = pyarrow.parquet.read_table(arguments.stream).to_pylist()
    if arguments.earlier:
        compare_ceilings(settings, events, arguments.earlier, arguments.turns)
        return
    judged = events[len(events) // 4 :]

    print("| | Savings, last three quarters | CPU per event, for a worker |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        alone = replayed(write_config(Path(folder), **settings), arguments.stream)
    print(f"| replay | {savings(config, judged, alone):.3f} | |", flush=True)
    means = {}
    for size in (1, 2, 4):
        predictions, log, [means[size]] = run_group(settings, [events], size)
        print(
            f"| {size} | {savings(config, judged, predictions):.3f} | {1e6 * means[size]:.0f} µs |",
            flush=True,
        )
    added = added_cost(means[1], means[4])
    print(f"\nEach further worker adds {1e6 * added:.0f} µs an event: a ceiling of {1 / added:,.0f} a second")
    with threadpool_limits(1):
        report_shared_cost(config, log, events)
        report_newcomers(config, events)


if __name__ == "__main__":
    main()
