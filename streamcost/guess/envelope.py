"""Recognises the envelopes of Debezium and CloudEvents, and decimals in base64."""

from dataclasses import dataclass, field, replace

from streamcost.config.names import is_within
from streamcost.events.decimals import unscaled_decimal
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sample import FileSample
from streamcost.guess.toml_text import can_be_in_formula, in_formula

# A CloudEvent's other attributes say how it was sent, not what happened.
_USEFUL_CLOUD_ATTRIBUTES = ("id", "time", "subject", "data")
# Beyond any database's, and a power of ten that a float still holds.
_MAX_SCALE = 100


@dataclass(frozen=True)
class Envelope:
    """The fields with which a producer wraps each record."""

    wrapping: list[str] = field(default_factory=list)
    """The fields and objects that are no part of the record itself."""
    operation: str | None = None
    """The field in which Debezium tells an insert from an update."""

    def wraps(self, column: ColumnProfile) -> bool:
        return is_within(column.name, self.wrapping)


def find_envelope(sample: FileSample) -> Envelope:
    """What wraps the sample's records. Kafka Connect's envelope is gone once they are parsed."""
    names = [column.name for column in sample.columns]
    outermost = dict.fromkeys(name.split(".")[0] for name in names)
    if "op" in names and any(name.startswith("after.") for name in names):
        return Envelope([name for name in outermost if name != "after"], "op")
    wrapping = []
    if "specversion" in names and any(name.startswith("data.") for name in names):
        wrapping = [name for name in outermost if name not in _USEFUL_CLOUD_ATTRIBUTES]
    # Debezium's ExtractNewRecordState leaves its own fields beside the row's.
    if "__op" in names:
        return Envelope(wrapping + [name for name in names if name.startswith("__")], "__op")
    return Envelope(wrapping)


def with_decimals_read(sample: FileSample, envelope: Envelope) -> tuple[FileSample, dict[str, str]]:
    """Decodes the decimals that have their scale beside them, and gives the [fields] for that."""
    columns, formulas = list(sample.columns), {}
    for column in sample.columns:
        name = column.name.removesuffix(".value")  # A decimal of variable scale is {"scale", "value"}.
        scale = sample.column(f"{name}.scale") if name != column.name else None
        if scale is None or envelope.wraps(column) or not can_be_in_formula(column.name):
            continue
        if scale.is_whole and holds_base64(column):
            formulas[name] = f"decimal({in_formula(column.name)}, {in_formula(scale.name)})"
            places = [int(n) if abs(n) < _MAX_SCALE else 0 for n in scale.numbers]
            values = [
                unscaled_decimal(value) / 10.0**n for value, n in zip(column.values, places, strict=True)
            ]
            columns[columns.index(column)] = ColumnProfile(name, values)
            columns = [c for c in columns if c is not scale and (c.name != name or c.values is values)]
    return replace(sample, columns=columns), formulas


def holds_base64(column: ColumnProfile) -> bool:
    """Whether every value could be a Kafka Connect decimal."""
    numbers = (unscaled_decimal(text) for text in column.counts)
    return bool(column.counts) and not column.is_numeric and all(number == number for number in numbers)
