"""streamcost run: the daemon, until SIGTERM or Ctrl-C."""

import argparse
import logging
import signal
from contextlib import AbstractContextManager

from streamcost.config import Config, load_config
from streamcost.errors import ConfigError
from streamcost.files.transport import FileTransport
from streamcost.kafka.group import GroupLink
from streamcost.kafka.transport import KafkaTransport
from streamcost.service.daemon import open_daemon
from streamcost.service.http import serve_http
from streamcost.service.loop import Loop
from streamcost.service.worker import open_worker

log = logging.getLogger(__name__)


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    with _open(config) as loop, serve_http(config, loop.engine_access, loop.vitals):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.stop())
        log.info("running, with its state in %s", config.state.dir)
        loop.run()
    log.info("stopped after a checkpoint")


def _open(config: Config) -> AbstractContextManager[Loop]:
    if config.files is not None:
        return open_daemon(config, FileTransport(config, config.files))
    if config.kafka is None:
        raise ConfigError("run needs a [kafka] or a [files] section in the config")
    if config.kafka.lessons is not None:
        return open_worker(config, GroupLink(config, config.kafka.lessons))
    return open_daemon(config, KafkaTransport(config))
