"""Confluent's wire format: a marker byte, the schema's id, and then the payload."""

from uuid import UUID

from streamcost.events.records import Headers

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
"""Producers can put the marker and the id into these headers instead."""

_FRAME_SIZES = {b"\0": 5, b"\1": 17}
"""By marker: a number of 4 bytes, or a GUID of 16."""


def split(content: bytes, headers: Headers | None, header: str) -> tuple[bytes, bytes] | None:
    """The frame and the payload, or None for bytes that name no schema."""
    for name, value in reversed(headers) if headers else ():
        if name == header and value:
            content = value + content
            break
    size = _FRAME_SIZES.get(content[:1])
    if size is None or len(content) < size:
        return None
    return content[:size], content[size:]


def schema_id(frame: bytes) -> int | UUID:
    """
    >>> schema_id(b"\\0\\0\\0\\1\\2")
    258
    """
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])
