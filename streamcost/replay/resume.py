"""Reading on in a file that a state has seen before, so that nothing is learned twice."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from streamcost.errors import InputError
from streamcost.events.records import Record
from streamcost.files import RecordFile


def unread(file: RecordFile, positions: dict[str, Any], notes: list[str]) -> Iterator[Sequence[Record]]:
    """The records that this state has not seen yet. Keeps `positions` up to date."""
    key = _key_in_time_order(file, positions)
    if file.fingerprint is None:
        yield from filter(None, file.batches())
        return
    seen = positions.get(key)
    for batch in filter(None, file.batches()):
        if seen:
            if (last := seen["records"] - 1 - batch[0].offset) >= len(batch):
                continue
            if _checksum(batch[last]) != seen["last"]:
                break
            notes.append(
                f"{batch[0].source} was replayed into this state before; "
                f"its first {seen['records']:,} records were skipped"
            )
            batch, seen = batch[last + 1 :], None
        if batch:
            positions[key] = {"records": batch[-1].offset + 1, "last": _checksum(batch[-1])}
            yield batch
    if seen:
        raise InputError(
            f"this state has read {seen['records']:,} records of a file that began the same way but went on "
            "differently; give it only the records that are new, or use an empty state directory"
        )


def _key_in_time_order(file: RecordFile, positions: dict[str, Any]) -> str:
    """Puts the file oldest first, unless this state has counted its records in the order of the file."""
    as_written = file.fingerprint
    marker = f"sorted:{as_written}"
    is_sorted = (marker in positions or f"replayed:{as_written}" not in positions) and file.put_oldest_first()
    # A sorted file is known by its oldest record. With older ones added, it would pass for a new file.
    if is_sorted and as_written and positions.setdefault(marker, file.fingerprint) != file.fingerprint:
        raise InputError(
            "this state has read a file that began the same way but had another oldest record; "
            "give it only the records that are new, or use an empty state directory"
        )
    return f"replayed:{file.fingerprint}"


def _checksum(record: Record) -> int:
    value = record.value
    return zlib.crc32(value.strip() if isinstance(value, bytes) else msgspec.json.encode(value))
