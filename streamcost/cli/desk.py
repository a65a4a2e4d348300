"""streamcost desk: the review desk, until SIGTERM or Ctrl-C."""

import argparse
import logging
import signal

from streamcost.cli import process
from streamcost.config import load_config
from streamcost.desk.application import open_desk
from streamcost.desk.feeds import feed_of
from streamcost.desk.settings import check_config, desk_folder

log = logging.getLogger(__name__)


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    check_config(config)
    with open_desk(config, feed_of) as desk:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: desk.follower.stop())
        process.keep_pauses_short()
        log.info("serving the desk at %s, with its cases in %s", desk.url, desk_folder(config))
        desk.follower.run()
    log.info("stopped")
