"""Finds the traits of a file's or a data frame's columns, from the first records."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.numbers import currency_of
from streamcost.events.cost_currencies import unconverted_fields, usual_currency
from streamcost.events.decoder import Decoder
from streamcost.events.parse import BadRecord, parse
from streamcost.events.table import Table
from streamcost.events.traits import ColumnTraits
from streamcost.files.context import RawRecords, ReadContext

_GLANCED_RECORDS = 10
_FEWEST_RECORDS = 3
"""Fewer records in a call are no column: they cannot show which currency is the usual one."""


def traits_of_file(start: RawRecords, context: ReadContext) -> ColumnTraits:
    """The traits of a file that begins so. Raises ConfigError if a cost's field holds several currencies."""
    wanted = unconverted_fields(context.config)
    counts = _currencies_in(start, wanted, context.config)
    counts |= {
        canonical(name): some for name, some in context.currencies.items() if canonical(name) in wanted
    }
    return ColumnTraits(frozenset(map(canonical, context.categories)), _usual_currencies(counts))


class ChunkDecoders:
    """Gives the decoder for what a Python program hands over in one call, which is judged as a file is.

    A live stream's calls are not judged by their currencies, since no record may stop such a stream.
    """

    def __init__(self, config: Config, *, is_backtest: bool) -> None:
        self._config = config
        self._cost_fields = unconverted_fields(config) if is_backtest else frozenset()
        self._decoder_with = lru_cache(partial(Decoder, config, ()))

    def for_chunks(self, chunks: Sequence[RawRecords]) -> Decoder:
        start = chunks[0] if chunks else []
        categories = start.categories if isinstance(start, Table) else ()
        is_judged = self._cost_fields and len(start) >= _FEWEST_RECORDS
        counts = _currencies_in(start, self._cost_fields, self._config) if is_judged else {}
        return self._decoder_with(
            ColumnTraits(frozenset(map(canonical, categories)), _usual_currencies(counts))
        )


def _usual_currencies(counts: Mapping[str, Counter[str]]) -> tuple[tuple[str, str], ...]:
    return tuple((name, usual_currency(name, some)) for name, some in counts.items())


def _currencies_in(records: RawRecords, wanted: frozenset[str], config: Config) -> dict[str, Counter[str]]:
    """Count the currencies in each of the wanted fields. If a few records show none, the rest are spared."""
    counts = defaultdict[str, Counter[str]](Counter)
    if any(currency_of(value) for _, value in _values(records[:_GLANCED_RECORDS], wanted, config)):
        for name, value in _values(records, wanted, config):
            if currency := currency_of(value):
                counts[name][currency] += 1
    return dict(counts)


def _values(sample: RawRecords, wanted: frozenset[str], config: Config) -> Iterator[tuple[str, object]]:
    """The values of the wanted fields, each with its field's canonical name."""
    if isinstance(sample, Table):
        for name, column in sample.columns.items():
            if (known := canonical(name)) in wanted and isinstance(column, Sequence):
                yield from ((known, value) for value in column)
        return
    for record in sample:
        with suppress(BadRecord):
            for name, value in parse(record, config.limits).items():
                if type(value) is str and (known := canonical(name)) in wanted:
                    yield known, value
