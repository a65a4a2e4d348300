"""Reads the start of a file as columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from streamcost.config import Config, parse_config
from streamcost.errors import InputError
from streamcost.events.parse import BadRecord, parse
from streamcost.events.personal import without_code
from streamcost.events.records import Fields, Record
from streamcost.files import open_records
from streamcost.files.cells import AmbiguousNumber
from streamcost.files.source import display_name
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import can_be_in_formula, in_formula, toml
from streamcost.masking.names import Hint, hint_of

# Enough records to hold a rare class, within a few seconds and a few hundred megabytes.
MAX_RECORDS = 50_000
_MAX_CELLS = 1_000_000
_MAX_CHARACTERS = 30_000_000
# Any stated format keeps the reader from converting dates, so that their format can be guessed here.
# A list of numbered tags, such as "3,7", is kept from being read as a number.
_AS_WRITTEN = '[event]\ntime_format = "%%"\ncategories = ["labels", "tags", "topics"]\n'


@dataclass(frozen=True)
class FileSample:
    """The first records of a file as column profiles, with the reader's notes on its format."""

    name: str
    columns: list[ColumnProfile]
    notes: list[str] = field(default_factory=list)
    detected: dict[str, set[str | int]] = field(default_factory=dict)
    """See `RecordFile.detected`."""
    is_whole_file: bool = True
    decimal_warning: str | None = None
    """Set if nothing in the file shows which decimal mark it uses."""
    records: Sequence[Record] = ()
    """Each row as it was read."""

    @property
    def size(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    @property
    def topic(self) -> str:
        """The part of the file's name before a dot, by which `replay --labels` picks its source."""
        return self.name.split(".")[0] or self.name

    def column(self, name: str) -> ColumnProfile | None:
        return next((column for column in self.columns if column.name == name), None)

    def only(self, rows: Sequence[int]) -> "FileSample":
        """The sample cut down to these rows, and to the columns that have a value in any of them."""
        columns = (replace(column, values=[column.values[row] for row in rows]) for column in self.columns)
        filled = [column for column in columns if any(value is not None for value in column.values)]
        return replace(self, columns=filled, records=[self.records[row] for row in rows])


def read_sample(path: Path, max_records: int = MAX_RECORDS) -> FileSample:
    """Profile the columns of the first records of a file."""
    can_read_again, settings, decimal_warning = path.is_file() or path.is_dir(), _AS_WRITTEN, None
    try:
        sample = _read(path, parse_config(settings), max_records)
    except AmbiguousNumber as error:
        if not can_read_again:
            raise
        # Either mark shows which columns hold numbers. The choice stays with the user.
        settings, decimal_warning = settings + '[input]\ndecimal = "."\n', str(error)
        sample = _read(path, parse_config(settings), max_records)
    currencies = [signs.name for column in sample.columns if (signs := column.written_currencies)]
    if can_read_again and (currencies := list(filter(can_be_in_formula, currencies))):
        # Where the config asks for an amount's currency, the reader leaves that amount as it is written.
        asking = "".join(f"currency_{n} = {toml(in_formula(name))}\n" for n, name in enumerate(currencies))
        again = _read(path, parse_config(f"{settings}[fields]\n{asking}"), max_records)
        sample = replace(again, detected=sample.detected)
    return replace(sample, decimal_warning=decimal_warning)


def _read(path: Path, config: Config, max_records: int) -> FileSample:
    rows: list[Fields] = []
    readable: list[Record] = []
    field_counts: Counter[str] = Counter()
    faults: list[str] = []
    characters = 0
    with open_records(path, config) as file:
        records = chain.from_iterable(file.batches())
        for record in islice(records, max_records):
            try:
                rows.append(parse(record.value, config.limits))
            except BadRecord as fault:
                faults.append(f"{record.position}: {fault}")
                continue
            readable.append(record)
            field_counts.update(rows[-1].keys())
            characters += len(record.value) if isinstance(record.value, bytes) else _characters(rows[-1])
            if len(rows) * len(field_counts) > _MAX_CELLS or characters > _MAX_CHARACTERS:
                break
        is_whole_file = next(records, None) is None
        notes, detected = file.notes, file.detected
    columns = [_column(name, rows) for name in field_counts if name.strip()]
    if not columns:
        raise InputError(f"no record can be read; {faults[0]}" if faults else f"{path} holds no records")
    if faults:
        notes.append(f"records that cannot be read: {len(faults):,}; the first is {faults[0]}")
    return FileSample(display_name(path), columns, notes, detected, is_whole_file, records=readable)


def _column(name: str, rows: list[Fields]) -> ColumnProfile:
    """Profile one column. Security codes are masked as they are for the model, so that they get no role."""
    values = [row.get(name) for row in rows]
    return ColumnProfile(name, list(map(without_code, values)) if hint_of(name) is Hint.CODE else values)


def _characters(row: Fields) -> int:
    return sum(len(value) for value in row.values() if isinstance(value, str | list))
