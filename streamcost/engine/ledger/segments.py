"""Segments: the events that have one value of a field, such as those of one country."""

import functools

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.privacy import Privacy
from streamcost.engine.ledger.confusions import OTHERS_NAME
from streamcost.events.batch import Batch
from streamcost.events.features import key_of
from streamcost.events.scalars import spelled_out

BLANK, OTHERS = "(blank)", OTHERS_NAME
NO_SEGMENT = 0
"""The key of an event whose value has no totals of its own, and that of all events together."""
_NAME_CHARACTERS, _NAMES_CACHED = 100, 10_000


class SegmentNamer:
    """Names events' segments by one field.

    Values that are the same once masked are one segment, so addresses are grouped by their domains.
    """

    def __init__(self, field: str, config: Config) -> None:
        self.field, self._privacy = canonical(field), Privacy(config)
        self.shown = functools.lru_cache(_NAMES_CACHED)(self._shown)

    def names(self, events: Batch) -> list[str]:
        return [self.shown(spelled_out(events.field(row, self.field))) for row in range(len(events))]

    def _shown(self, text: str) -> str:
        return str(self._privacy.shown(self.field, text))[:_NAME_CHARACTERS] or BLANK


def segment_key(field: str, name: str) -> int:
    """The number that stands for a segment in every process. Part of the state format."""
    return key_of(f"{field}\0{name}") or 1
