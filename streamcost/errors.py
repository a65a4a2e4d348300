"""Failures that the user can act on. The command line prints them as one message."""

from collections.abc import Iterator
from contextlib import contextmanager


class StreamcostError(Exception):
    """The base class of the errors that the command line prints as one message."""

    exit_status = 1


class ConfigError(StreamcostError):
    """The config or the command line asks for something impossible."""

    exit_status = 2


class InputError(StreamcostError):
    """A file cannot be read, or cannot be read in only one way."""


class TransportError(StreamcostError):
    """Records cannot be read or written, and waiting will not help."""


class GapError(TransportError):
    """Records are gone from Kafka, and nobody has agreed to go on without them."""


class StateError(StreamcostError):
    """The stored state cannot be opened or written."""


class StateInUse(StateError):
    """Another process has the state directory."""


class GeneralFault(StreamcostError):
    """A bug that hits every record. Dead letters would drain the input, so the process stops."""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn an ImportError into a ConfigError that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(f"{purpose} needs the module {error.name}: install streamcost[{extra}]") from error
