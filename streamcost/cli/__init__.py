"""The command line. A command's module is imported only when it runs, which keeps --help quick."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import streamcost
from streamcost.cli import process
from streamcost.errors import StreamcostError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if argv is None:
        process.tune()
        if arguments.command == "run":  # Until it is ready to reload, which is after slow imports.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from streamcost.cli import logs

    log = logs.set_up(arguments.log_format)
    try:
        importlib.import_module(f"streamcost.cli.{arguments.command}").main(arguments)
        sys.stdout.flush()
    except StreamcostError as error:
        log.error("%s", error)
        return error.exit_status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except KeyboardInterrupt:
        log.error("interrupted")
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="streamcost", description="Flag an event when that is cheaper than letting it pass."
    )
    parser.add_argument("--version", action="version", version=f"streamcost {streamcost.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *paths: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        for path in paths:
            own.add_argument(path, type=Path, metavar=path.upper())
        own.add_argument("--log-format", choices=("text", "json"), default="text", help="default: text")
        return own

    demo = command("demo", "run the whole service on a simulated stream")
    demo.add_argument("--documents", action="store_true", help="route support tickets, instead of payments")
    demo.add_argument("--events", type=_count, metavar="N", help="default: what takes about 20 seconds")
    demo.add_argument("--stay", action="store_true", help="then open the review desk, until Ctrl-C")
    command("run", "run the daemon until SIGTERM or Ctrl-C", "config")
    command("desk", "serve the review desk until SIGTERM or Ctrl-C", "config")

    replay = command("replay", "run the engine over a CSV, JSON, Parquet or Avro file", "config", "file")
    replay.epilog = "- is standard input or output."
    compare = command("compare", "cost two configs on the same events", "a", "b", "file")
    report = command("report", "show the live ledger for a period, by month and by field", "config")
    for backtest in (replay, compare):
        backtest.add_argument(
            "--labels", type=Path, action="append", default=[], metavar="FILE", help="labels, by their times"
        )
    report.add_argument(
        "--state",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="default: the config's state.dir",
    )
    for own in (replay, compare, report):
        option = own.add_argument
        option("--from", dest="start", metavar="TIME", help="give the figures from this time on")
        option("--until", metavar="TIME", help="and up to this time, which is left out")
        option(
            "--by",
            action="append",
            default=[],
            metavar="FIELD",
            help="split the figures by this field's values",
        )
        option("--summary", type=Path, metavar="OUT", help="write the closing figures as JSON")
        option("--report", type=Path, metavar="OUT", help="write a report as one HTML page")
    replay.add_argument("--predictions", type=Path, metavar="OUT", help="write the predictions as JSON Lines")
    replay.add_argument(
        "--dead-letters", type=Path, metavar="OUT", help="write unusable records as JSON Lines"
    )
    replay.add_argument("--state", type=Path, metavar="DIR", help="start from this state, and save to it")

    feed = command("feed", "send a file's records to a Kafka topic", "config", "file")
    feed.add_argument("--topic", required=True)
    resend = command("resend", "send the records of dead letters to their topics again", "config")
    resend.add_argument("--since", metavar="TIME", help="only the letters written from then on")
    resend.add_argument("--reason", action="append", default=[], help="only the letters with this reason")
    resend.add_argument("--dry-run", action="store_true", help="only say what would be sent")
    init = command("init", "print a config guessed from a sample of a file", "file")
    init.add_argument(
        "--labels", type=Path, action="append", default=[], metavar="FILE", help="labels that come apart"
    )
    command("check", "validate a config, and try its brokers, topics and state", "config")
    command("inspect", "show what a state directory holds", "dir")

    undo = command("undo", "take out the labels that arrived in a span of stream time", "config")
    undo.add_argument("--since", required=True, metavar="TIME")
    undo.add_argument("--until", metavar="TIME", help="the first moment that is spared; default: none")
    undo.add_argument("--source", metavar="NAME", help="only the labels of this source, topic or file")
    explain = command("explain", "show why an event got its decision", "config")
    explain.add_argument("id", metavar="ID")
    explain.add_argument("--json", action="store_true", help="print it as JSON")
    forget = command("forget", "erase entities, or events by their ids", "config")
    forget.add_argument("subjects", nargs="+", metavar="FIELD=VALUE")
    for own in (undo, forget):
        own.add_argument("--dry-run", action="store_true", help="only say what would be removed")
        own.add_argument("--yes", action="store_true", help="do not ask, even on a terminal")
    for own in (undo, explain, forget):
        own.add_argument("--state", type=Path, metavar="DIR", help="default: the config's state.dir")
    for own in (undo, explain, forget, report):
        own.add_argument("--wait", type=_count, default=60, metavar="SECONDS", help="for a group's replies")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
