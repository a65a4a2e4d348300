"""Treats a Protobuf default as missing where a 0 would mislead.

In proto3 most fields lack presence: a 0 cannot be told from a field that was never set.
"""

from typing import Any, NamedTuple

from streamcost.config import Config
from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical
from streamcost.events.parse import BadRecord

Path = tuple[str, ...]
"""The names of the fields that lead to a nested one."""

_UNSET_NAMES = ("UNSPECIFIED", "UNKNOWN", "UNSET")
"""How the name of an enum's 0 ends where it stands for no value."""


class PresenceRules(NamedTuple):
    """The fields of a topic for which a default of 0 would be a wrong result. Names are canonical."""

    ids_and_times: frozenset[str] = frozenset()
    label: frozenset[str] = frozenset()
    """The fields that an event's own label is made from."""

    @classmethod
    def of(cls, config: Config, subject: str) -> "PresenceRules":
        """The rules for a subject such as "payments-value"."""
        if subject.endswith("-key"):
            return cls()
        lineage, event = Lineage(config), config.event

        def inputs(name: str | None) -> frozenset[str]:
            found = lineage.with_inputs([canonical(name)] if name else [])
            made = {made for made, formula in lineage.formulas.items() if made not in formula.fields}
            return found - made

        of_sources = [name for source in config.labels.sources for name in (source.id, source.time_name)]
        roles = map(inputs, [event.id, event.time_name, event.label_time, *of_sources])
        # On a topic of labels, each record is sent to give one, so there a 0 is meant.
        is_labels = subject.removesuffix("-value") in config.label_topics
        return cls(
            frozenset(name for names in roles if len(names) == 1 for name in names),
            frozenset() if is_labels else frozenset().union(*map(inputs, config.label_fields)),
        )

    def unset_values(self, message_type: Any) -> list[tuple[Path, object]]:
        """Each field of this type that is missing when it has its default, with that default as in JSON.

        Raises BadRecord if an unset label would be read as a 0.
        """
        unset: list[tuple[Path, object]] = []
        for name in self.ids_and_times:
            if (fields := _fields_along(message_type, name)) and not fields[-1].has_presence:
                unset.append((_path(fields), 0))
        always_set = []
        for name in sorted(self.label):
            if not (fields := _fields_along(message_type, name)) or self._can_be_unset(fields):
                continue
            enum = fields[-1].enum_type
            if enum and enum.values[0].name.upper().endswith(_UNSET_NAMES):
                unset.append((_path(fields), enum.values[0].name))
            else:
                always_set.append(".".join(_path(fields)))
        if always_set and len(always_set) == len(self.label):
            raise BadRecord(
                "bad_schema",
                f"the label {always_set[0]!r} has no presence in the Protobuf message "
                f"{message_type.full_name}, so an event without a label would count as a negative; "
                "declare it `optional`, or, if it is no label, set event.label to another name",
            )
        return unset

    def _can_be_unset(self, fields: list[Any]) -> bool:
        """Whether a label at this path can be told from one that was never set.

        A message around the label counts, unless every event has it, as the one that holds its id.
        """
        *outer, last = fields
        if last.has_presence or (last.type in (last.TYPE_STRING, last.TYPE_BYTES) and not last.is_repeated):
            return True
        parent = canonical(".".join(_path(outer)))
        return bool(outer) and not any(name.startswith(f"{parent}.") for name in self.ids_and_times)


def drop_unset(record: Any, path: Path, default: object) -> None:
    """Remove the field at this path if it holds its default."""
    for name in path[:-1]:
        record = record.get(name) if isinstance(record, dict) else None
    if isinstance(record, dict) and record.get(path[-1]) == default:
        del record[path[-1]]


def _fields_along(message_type: Any, name: str) -> list[Any]:
    """The descriptors that lead to a field such as "card.id"; none if the type lacks it."""
    fields = []
    for part in name.split("."):
        known = {canonical(field.name): field for field in message_type.fields} if message_type else {}
        if part not in known:
            return []
        fields.append(known[part])
        message_type = known[part].message_type
    return fields


def _path(fields: list[Any]) -> Path:
    return tuple(field.name for field in fields)
