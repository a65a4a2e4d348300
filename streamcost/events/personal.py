"""Keeps security codes and whole card numbers out of what is learned and stored."""

import json
from typing import NamedTuple

import numpy as np

from streamcost.events.blocks import Block
from streamcost.events.features import Floats
from streamcost.masking.names import Hint, hint_of
from streamcost.masking.numbers import SHORTEST_CARD
from streamcost.masking.text import STARS, card_digits, is_code, without_codes

_ISSUER_DIGITS = 6
"""So many of a card's first digits name its bank, and no person. Part of the state format."""


class Card(NamedTuple):
    """A card's number that was read as a number: its row in the block, its field's place, and its digits."""

    row: int
    place: int
    digits: str


def without_security_codes(block: Block) -> Block:
    """The block with stars for its codes, so that nothing behind the parser ever has one."""
    if not block.layout.codes:
        return block
    columns = list(block.columns)
    for place in block.layout.codes:
        columns[place] = [without_code(value) for value in block.values(place)]
    return Block(block.layout, columns, block.rows)


def json_without_codes(record: bytes) -> bytes:
    """The valid JSON of a record with stars for its security codes. One that has none stays byte for byte."""
    fields = json.loads(record)
    cleared = _cleared(fields, "")
    if cleared == fields:
        return record
    return json.dumps(cleared, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


def cut_to_issuers(block: Block, table: Floats) -> list[Card]:
    """Zeroes all but the first digits of each card number in `table`, and returns those cards.

    `table` has a row for each of the block's records, and a column for each of its layout's `plain` fields.
    """
    cards = []
    is_long = table >= 10 ** (SHORTEST_CARD - 1)
    for column in sorted(set(is_long.nonzero()[1].tolist())):
        place = block.layout.plain[column]
        hint, values = hint_of(block.layout.names[place]), block.values(place)
        if hint is Hint.SERIAL:
            continue
        for row in np.flatnonzero(is_long[:, column]).tolist():
            if digits := card_digits(values[row], hint):
                table[row, column] = _issuer_number(digits)
                cards.append(Card(row, place, digits))
    return cards


def is_stored_as_its_issuer(field: str, value: str) -> bool:
    """Whether the value is a card number with the float32 that all its issuer's cards are stored as."""
    digits = card_digits(value, hint_of(field))
    return digits is not None and bool(np.float32(float(digits)) == np.float32(_issuer_number(digits)))


def without_code(value: object) -> object:
    """The value of a field that is named like a security code: stars, unless it is a result such as "M"."""
    if isinstance(value, list):
        return list(map(without_code, value))
    return STARS if is_code(value) else value


def _issuer_number(digits: str) -> float:
    return float(digits[:_ISSUER_DIGITS].ljust(len(digits), "0"))


def _cleared(value: object, field: str) -> object:
    if isinstance(value, dict):
        return {name: _cleared(item, f"{field}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [_cleared(item, field) for item in value]
    value = without_code(value) if hint_of(field) is Hint.CODE else value
    return without_codes(value) if isinstance(value, str) else value
