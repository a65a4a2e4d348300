"""What a command asks of an engine, and the replies. In a group's log, they are part of the state format."""

import math
from typing import Any

import msgspec

from streamcost.engine.ledger.excerpt import Excerpt, LedgerQuery
from streamcost.engine.undo.amendments import Amendment, Removal


class Preview(msgspec.Struct, tag=True):
    """A request to count what an undo or an erasure would remove."""

    amendment: Amendment = msgspec.field(name="undo")


class Explain(msgspec.Struct, tag=True):
    """A request to explain the decision on the event with this key."""

    key: str


Request = Preview | Explain | LedgerQuery | Amendment


class Reply(msgspec.Struct):
    """One engine's answer to a command's request."""

    removal: Removal = msgspec.field(default_factory=Removal)
    explanation: dict[str, Any] | None = None
    excerpt: Excerpt | None = None
    reach: float = -math.inf
    """The earliest time from which labels can be undone."""
    stream_time: float | None = None
    sources: list[str] = []
    """The sources of the labels that the engine has had."""
    partitions: list[int] = []
    """The partitions that the engine serves."""
    fields: list[str] = []
    """The fields that the engine's events usually have."""
    bytes_lacking: int = 0
    """How much more free disk the previewed amendment may need."""
    is_wiped: bool = True
    """Whether the files hold nothing more of what was erased."""
    wipe_failure: str | None = None
    """The error that stopped the wipe. None if it worked, or only waits for a reader of the files."""

    @property
    def settles_explanation(self) -> bool:
        """Whether no other worker can know more. One may still have an event that was dropped here."""
        return self.explanation is not None and self.explanation.get("wait") != "dropped"
