"""The records that the desk writes among the events: verdicts, and requests to forget.

Each starts with `"@source":"desk"`, by which the desk knows it again without decoding other records.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from streamcost.engine.undo.amendments import Erasure
from streamcost.events.records import DESK, FORGET, LABEL_SOURCE, WITHDRAWN, EventId, Record
from streamcost.events.scalars import spelled_id
from streamcost.inlet import Incoming

_START = msgspec.json.encode({LABEL_SOURCE: DESK.topic})[:-1]


class Signature(msgspec.Struct, frozen=True):
    """Who gave a verdict, when and why."""

    token: str
    """The same for a verdict that is read back from the stream, or was sent again, so that it counts once."""
    reviewer: str
    at: float
    note: str = ""


class Verdict(msgspec.Struct, frozen=True):
    """A reviewer's label for an event. With None for a label, it takes the earlier verdict back."""

    id: EventId
    signature: Signature = msgspec.field(name="@desk")
    label: Any = None

    @property
    def key(self) -> str:
        return spelled_id(self.id)

    def as_record(self, outcome: Mapping[str, Any]) -> Incoming:
        """The verdict as a label record, with the outcome fields that its costs need."""
        said = {WITHDRAWN: True} if self.label is None else {**outcome, "label": self.label}
        fields = {LABEL_SOURCE: DESK.topic, "id": self.id, **said, "@desk": self.signature}
        return Incoming(self.key, msgspec.json.encode(fields))


class _Forget(msgspec.Struct):
    erasure: Erasure = msgspec.field(name=FORGET)


def forget_record(erasure: Erasure) -> Incoming:
    """The record that takes an erasure to every desk. The daemon skips it."""
    return Incoming(FORGET, msgspec.json.encode({LABEL_SOURCE: DESK.topic, FORGET: erasure}))


def own_message(record: Record) -> Verdict | Erasure | None:
    """What a desk, or `forget`, said in this record. None for any other record."""
    if not (isinstance(content := record.value, bytes) and content.startswith(_START)):
        return None
    try:
        if content.startswith(f',"{FORGET}"'.encode(), len(_START)):
            erasure = msgspec.json.decode(content, type=_Forget).erasure
            return erasure if all(0 <= digest < 2**64 for digest in erasure.digests) else None
        return msgspec.json.decode(content, type=Verdict)
    except (ValueError, RecursionError):
        return None
