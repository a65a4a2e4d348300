"""Options that several commands read in the same way."""

import argparse
import contextlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamcost.config import Config
from streamcost.errors import ConfigError
from streamcost.events.times import time_reader

STANDARD = Path("-")


def stream_time(option: str, text: str, config: Config) -> float:
    """A time as the events would write it, or in ISO 8601."""
    try:
        if (time := time_reader(config)(text)) is None:
            raise ValueError(f"{text!r} is not a time")
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from None
    return time


def time_window(arguments: argparse.Namespace, config: Config) -> tuple[float | None, float | None]:
    """The times of `--from` and `--until`."""
    start = stream_time("--from", arguments.start, config) if arguments.start else None
    end = stream_time("--until", arguments.until, config) if arguments.until else None
    if start is not None and end is not None and end <= start:
        raise ConfigError("--until has to be later than --from")
    return start, end


def file_name(path: Path) -> str:
    return "standard input" if path == STANDARD else path.name


def as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


@contextlib.contextmanager
def open_outputs(paths: Mapping[str, Path | None], inputs: list[Path]) -> Iterator[dict[str, BinaryIO]]:
    """Open the output files that were asked for, by the names of their options."""
    outputs = {name: path for name, path in paths.items() if path}
    _check_paths(inputs, outputs)
    with contextlib.ExitStack() as stack:
        yield {
            name: sys.stdout.buffer if path == STANDARD else stack.enter_context(path.open("wb"))
            for name, path in outputs.items()
        }


def _check_paths(inputs: list[Path], outputs: Mapping[str, Path]) -> None:
    if inputs.count(STANDARD) > 1:
        raise ConfigError("only one file can come from standard input")
    for path in inputs:
        if path != STANDARD and not path.exists():
            raise ConfigError(f"there is no file {path}")
    taken = {path.resolve() for path in inputs if path != STANDARD}
    for name, path in outputs.items():
        if any(map(path.resolve().is_relative_to, taken)) and not path.is_char_device():
            raise ConfigError(f"--{name.replace('_', '-')} {path} would overwrite an input or another output")
        taken.add(path.resolve())
