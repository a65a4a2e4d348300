"""Writes [event], and keeps track of the columns that have no role yet."""

from collections.abc import Sequence

from streamcost.config.names import canonical
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sections import time_setting
from streamcost.guess.toml_text import TomlSection


class EventSection(TomlSection):
    """The section [event]. A column leaves `unassigned` when it gets a role, so it gets one at most."""

    def __init__(self, found: SampleAnalysis) -> None:
        super().__init__("[event]")
        self._all_columns = found.events.columns
        self.unassigned = list(found.columns)

    def assign(self, key: str, column: ColumnProfile | None, why: str, otherwise: str) -> None:
        """Set `key` to the column and say `why`. Without a column, say what happens `otherwise`."""
        if column is not None:
            self.take([column, *(c for c in self.unassigned if c.name in column.joined_from)])
            self.set(key, time_setting(column), f"guess: {why}")
        elif any(canonical(other.name) == key for other in self._all_columns):
            # Left unset, the key would name that column, which does not fit the role.
            self.set(key, f"no {key}", f"guess: the column of that name will not do, so {otherwise}")
        else:
            self.set(f"# {key}", key, f"none found: {otherwise}")

    def assign_all(self, key: str, columns: Sequence[ColumnProfile], why: str) -> None:
        if columns:
            self.take(columns)
            self.set(key, [column.name for column in columns], f"guess: {why}")

    def take(self, columns: Sequence[ColumnProfile]) -> None:
        self.unassigned = [column for column in self.unassigned if column not in columns]
