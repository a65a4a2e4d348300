"""Snapshots: saving and restoring an object's state as plain data, without pickle."""

from typing import Any, ClassVar

Snapshot = dict[str, Any]
"""Numbers, strings, bytes, numpy arrays, and lists and dicts of those. It shares memory with the live
object, so encode it before that changes."""


class Saved:
    """A base class that snapshots the attributes named in `SAVED`, and theirs in turn.

    Those names are part of the state format, so such an attribute cannot be renamed.
    """

    SAVED: ClassVar[tuple[str, ...]] = ()

    def snapshot(self) -> Snapshot:
        values = {name: getattr(self, name) for name in self.SAVED}
        return {
            name: value.snapshot() if hasattr(value, "snapshot") else value for name, value in values.items()
        }

    def restore(self, state: Snapshot) -> None:
        for name in self.SAVED:
            if hasattr(part := getattr(self, name), "restore"):
                part.restore(state[name])
            else:
                setattr(self, name, state[name])


def merged(*snapshots: Snapshot) -> Snapshot:
    """One snapshot from several that each fill in some entries, at any depth.

    >>> merged({"join": {"tally": 1}}, {"join": {"clock": 2}})
    {'join': {'tally': 1, 'clock': 2}}
    """
    whole: Snapshot = {}
    for snapshot in snapshots:
        for name, value in snapshot.items():
            whole[name] = merged(whole[name], value) if name in whole else value
    return whole
