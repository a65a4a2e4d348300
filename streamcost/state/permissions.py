"""Keeps a state's files to their owner, also where a restore or an earlier release left them readable."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

_OWN_FILES = ("state.sqlite*", "state.new*", "answers.sqlite*", "lock", "request-*", "desk")
_OTHERS = 0o077


def make_private(directory: Path) -> None:
    """Take others' rights from the state's files, and from the directory unless it holds anything else."""
    own = {path for pattern in _OWN_FILES for path in directory.glob(pattern)}
    for path in own:
        try:
            _withdraw_rights(path)
        except FileNotFoundError:
            pass  # A command has taken its request back.
        except PermissionError:
            log.warning("%s belongs to another user, and others can read it; chown it to this one", path)
    if own.issuperset(directory.iterdir()):
        with suppress(PermissionError):  # The root of a mounted volume is often another user's.
            _withdraw_rights(directory)


@contextmanager
def private_file(path: Path) -> Iterator[int]:
    """A descriptor of a database's file, which is created for its owner alone. SQLite's logs take that mode.

    Enter it before connecting: closing any descriptor of a file drops all of the process's locks on that.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _withdraw_rights(path: Path) -> None:
    if (mode := path.stat().st_mode) & _OTHERS:
        path.chmod(mode & ~_OTHERS)
