"""python -m streamcost.demo: print the simulated stream as JSON Lines, or export it as files."""

import argparse
import json
import signal
import time
from pathlib import Path

from streamcost.demo.export import export
from streamcost.demo.scenarios import PAYMENTS, TICKETS, Scenario, is_event


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m streamcost.demo",
        description="Print simulated payments and their labels as JSON Lines.",
    )
    parser.add_argument("--documents", action="store_true", help="support tickets instead of payments")
    parser.add_argument("--events", type=int, metavar="N", help="default: 30000 payments, or 4000 tickets")
    parser.add_argument("--rate", type=float, metavar="PER_SECOND", help="events a second; default: no limit")
    parser.add_argument("--config", action="store_true", help="print the config that fits the stream instead")
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="write the past there as CSV files, and what follows as live.jsonl, instead",
    )
    arguments = parser.parse_args()
    scenario = TICKETS if arguments.documents else PAYMENTS
    events = scenario.default_events if arguments.events is None else arguments.events
    if events < 1 or not (arguments.rate is None or arguments.rate > 0):
        parser.error("--events and --rate must be above 0")
    if arguments.config:
        print(scenario.config, end="")
    elif arguments.export:
        try:
            export(scenario, arguments.export, events)
        except OSError as error:
            parser.exit(1, f"cannot write {error.filename or arguments.export}: {error.strerror}\n")
    else:
        _print_stream(scenario, events, arguments.rate)


def _print_stream(scenario: Scenario, events: int, rate: float | None) -> None:
    started, sent = time.monotonic(), 0
    for record in scenario.simulate(events, 0, 0):
        if rate and is_event(record):
            time.sleep(max(0.0, started + sent / rate - time.monotonic()))
            sent += 1
        print(json.dumps(record), flush=rate is not None)


if __name__ == "__main__":
    # There is nothing to clean up, so Ctrl-C and a closed pipe end it as they end `cat`.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    main()
