"""streamcost demo: run the whole service on simulated payments, or on simulated support tickets."""

import argparse
import logging
import math
import time

from rich.console import Console

from streamcost.demo.scenarios import PAYMENTS, TICKETS

LIMIT_SECONDS = 40
"""On a slow machine the default stream is cut short after so long. One of a stated length never is."""


def main(arguments: argparse.Namespace) -> None:
    scenario = TICKETS if arguments.documents else PAYMENTS
    deadline = math.inf if arguments.events else time.monotonic() + LIMIT_SECONDS
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    console.print(scenario.welcome)
    logging.getLogger("streamcost").setLevel(logging.WARNING)

    # Loading these can take many seconds, which count against the limit and should not pass in silence.
    from streamcost.demo.run import run_demo

    run_demo(scenario, arguments.events or scenario.default_events, deadline, console, stays=arguments.stay)
