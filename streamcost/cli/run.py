"""streamcost run: the daemon, until SIGTERM or Ctrl-C. SIGHUP reloads its config."""

import argparse
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from streamcost.cli import process
from streamcost.config import Config, load_config
from streamcost.errors import ConfigError
from streamcost.files.transport import FileTransport
from streamcost.group.worker import Worker
from streamcost.kafka.transport import KafkaTransport
from streamcost.opening import open_engine, open_worker
from streamcost.serve.http import serve_http
from streamcost.serve.loop import Loop
from streamcost.serve.reload import Reloader
from streamcost.trainer_process.process import TrainerProcess
from streamcost.transport import Transport

log = logging.getLogger(__name__)

_TRANSPORTS: dict[str, Callable[[Config], Transport]] = {"files": FileTransport, "kafka": KafkaTransport}
"""The sources of records, by the section of the config that chooses each."""


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    reloader = Reloader(arguments.config, config)
    signal.signal(signal.SIGHUP, lambda *_: reloader.request())
    with ExitStack() as stack:
        trainer = stack.enter_context(closing(TrainerProcess(config.state.dir)))
        loop = stack.enter_context(_open(config, reloader, trainer))
        inlet = stack.enter_context(closing(loop.transport.inlet())) if config.http.ingest else None
        stack.enter_context(serve_http(config, loop.stored, loop.vitals, inlet))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.stop())
        process.keep_pauses_short()
        log.info("running, with its state in %s", config.state.dir)
        loop.run()
    log.info("stopped after a checkpoint")


@contextmanager
def _open(config: Config, reloader: Reloader, trainer: TrainerProcess) -> Iterator[Loop]:
    if not (section := next((name for name in _TRANSPORTS if getattr(config, name)), None)):
        raise ConfigError("run needs a [kafka] or a [files] section in the config")
    if config.kafka is not None and config.kafka.lessons is not None:
        with (
            open_worker(config, config.state.dir, trainer) as (stored, core),
            closing(Worker(config, stored, core)) as worker,
        ):
            yield Loop(stored, worker, reloader=reloader, trainer=trainer)
        return
    with (
        closing(_TRANSPORTS[section](config)) as transport,
        open_engine(config, config.state.dir, trainer=trainer) as stored,
    ):
        yield Loop(stored, transport, reloader=reloader, trainer=trainer)
