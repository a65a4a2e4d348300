"""Recognises the envelopes of Kafka Connect, Debezium and CloudEvents, and decimals in base64."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from streamcost.config.names import is_within
from streamcost.events.evaluate import unscaled_decimal
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sample import FileSample
from streamcost.guess.toml_text import can_be_in_formula, in_formula

# A CloudEvent's other attributes say how it was sent, not what happened.
_USEFUL_CLOUD_ATTRIBUTES = ("id", "time", "subject", "data")
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
# Beyond any database's, and a power of ten that a float still holds.
_MAX_SCALE = 100


@dataclass(frozen=True)
class Envelope:
    wrapping: list[str] = field(default_factory=list)
    """The fields and objects that are no part of the record itself."""
    operation: str | None = None
    """The field in which Debezium tells an insert from an update."""

    def wraps(self, column: ColumnProfile) -> bool:
        return is_within(column.name, self.wrapping)


def find_envelope(sample: FileSample) -> Envelope:
    names = [column.name for column in sample.columns]
    has_schema = "schema.type" in names and any(name.startswith("payload.") for name in names)
    prefix, wrapping = ("payload.", ["schema"]) if has_schema else ("", [])
    inside = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    outermost = dict.fromkeys(name.split(".")[0] for name in inside)
    if "op" in inside and any(name.startswith("after.") for name in inside):
        return Envelope(wrapping + [prefix + name for name in outermost if name != "after"], f"{prefix}op")
    if "specversion" in inside and any(name.startswith("data.") for name in inside):
        wrapping += [prefix + name for name in outermost if name not in _USEFUL_CLOUD_ATTRIBUTES]
    # Debezium's ExtractNewRecordState leaves its own fields beside the row's.
    if "__op" in inside:
        return Envelope(
            wrapping + [prefix + name for name in inside if name.startswith("__")], f"{prefix}__op"
        )
    return Envelope(wrapping)


def with_decimals_read(sample: FileSample, envelope: Envelope) -> tuple[FileSample, dict[str, str]]:
    """Decodes the decimals whose scale is in the schema or beside them, and gives the [fields] for that."""
    schema = sample.column("schema.fields")
    scales = dict(_scales(next(filter(None, schema.values), []), "payload.")) if schema else {}
    columns, formulas = list(sample.columns), {}
    for column in sample.columns:
        if envelope.wraps(column) or not can_be_in_formula(column.name):
            continue
        name = column.name.removesuffix(".value")  # A decimal of variable scale is {"scale", "value"}.
        if column.name in scales:
            name, scale, places = column.name, str(scales[column.name]), [scales[column.name]] * sample.size
        elif name != column.name and (beside := sample.column(f"{name}.scale")) and beside.is_whole:
            scale, places = (
                in_formula(beside.name),
                [int(n) if abs(n) < _MAX_SCALE else 0 for n in beside.numbers],
            )
        else:
            continue
        if holds_base64(column):
            formulas[name] = f"decimal({in_formula(column.name)}, {scale})"
            values = [
                unscaled_decimal(value) / 10.0**n for value, n in zip(column.values, places, strict=True)
            ]
            columns[columns.index(column)] = ColumnProfile(name, values)
            columns = [
                c for c in columns if c.name != f"{name}.scale" and (c.name != name or c.values is values)
            ]
    return replace(sample, columns=columns), formulas


def holds_base64(column: ColumnProfile) -> bool:
    numbers = (unscaled_decimal(text) for text in column.counts)
    return bool(column.counts) and not column.is_numeric and all(number == number for number in numbers)


def _scales(fields: object, prefix: str) -> Iterator[tuple[str, int]]:
    """Each decimal among the fields of a Connect schema, with its scale."""
    for entry in fields if isinstance(fields, list) else []:
        match entry:
            case {"field": str(name), "name": kind, "parameters": {"scale": scale}} if (
                kind == _CONNECT_DECIMAL
            ):
                if str(scale).isdecimal() and int(scale) < _MAX_SCALE:
                    yield prefix + name, int(scale)
            case {"field": str(name), "fields": inner}:
                yield from _scales(inner, f"{prefix}{name}.")
