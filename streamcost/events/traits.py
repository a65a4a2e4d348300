"""What a whole file or data frame shows about its columns, and no single record can."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from streamcost.config import Config
from streamcost.events.layout import Roles


class ColumnTraits(NamedTuple):
    """The traits of an input's columns, under which its records are decoded. Names are canonical."""

    categories: frozenset[str] = frozenset()
    """The columns of numbers whose type says that they are categories."""
    currencies: tuple[tuple[str, str], ...] = ()
    """The fields of costs that are written with a currency, each with its own."""


NO_TRAITS = ColumnTraits()


def with_categories(config: Config, names: Iterable[str]) -> Config:
    """The config with these fields in event.categories, if they are features of no other declared kind."""
    roles = Roles(config)
    declared = roles.categories | roles.text | roles.dates
    added = sorted(name for name in names if name not in declared and roles.is_feature(name))
    return replace(config, event=replace(config.event, categories=(*config.event.categories, *added)))
