"""Normalises field names, and suggests the right name for a misspelt one."""

import difflib
import functools
from collections.abc import Iterable
from itertools import islice

_MIN_SIMILARITY = 0.5
"""The least difflib ratio at which a name is suggested."""
_MAX_CANDIDATES = 200
"""Bounds the time that a hint takes for a record with thousands of fields."""


def canonical(name: str) -> str:
    """The spelling by which fields are matched, since exports differ in case and spacing.

    Feature keys are hashes of it, so it is part of the state format.

    >>> canonical(" Order Total")
    'order_total'
    """
    return "_".join(name.casefold().split())


def is_within(name: str, names: Iterable[str]) -> bool:
    """Naming an object, such as "customer", names every field in it. All names are canonical."""
    return any(name == outer or name.startswith(f"{outer}.") for outer in names)


def nearest(name: str, known: Iterable[str], similarity: float = _MIN_SIMILARITY) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    return _nearest(name, tuple(islice(known, _MAX_CANDIDATES)), similarity)


@functools.lru_cache(64)  # A condition on a field that most records lack asks once for each of them.
def _nearest(name: str, known: tuple[str, ...], similarity: float) -> str | None:
    spellings = {canonical(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(canonical(name), spellings, n=1, cutoff=similarity)
    return spellings[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A "did you mean" suffix for an error about an unknown name, or an empty string."""
    match = nearest(name, known)
    return "" if match is None else f"; did you mean {match!r}?"
