"""streamcost demo: run the whole service on a simulated payment stream."""

import argparse
import logging
import math
import time

from rich.console import Console

from streamcost.demo.simulator import DEFAULT_EVENTS

LIMIT_SECONDS = 40
"""On a slow machine the default stream is cut short after so long. One of a stated length never is."""

_WELCOME = """\
These card payments are simulated: the figures say nothing of real fraud.
A vendor declines the riskiest and sends the next to reviewers. Chargebacks
come days late, and half way the fraud changes its habits. A missed fraud
costs its amount and a flag costs 5. Ctrl-C ends the demo early."""


def main(arguments: argparse.Namespace) -> None:
    events = arguments.events or DEFAULT_EVENTS
    deadline = math.inf if arguments.events else time.monotonic() + LIMIT_SECONDS
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    console.print(_WELCOME)
    logging.getLogger("streamcost").setLevel(logging.WARNING)

    # Loading these can take many seconds, which count against the limit and should not pass in silence.
    from streamcost.demo.run import run_demo

    run_demo(events, deadline, console, stays=arguments.stay)
