"""Masks the personal data in a value or a text. Every pattern takes time in proportion to the text."""

import re
from collections.abc import Callable

from streamcost.masking.names import CODE_NAME, Hint, hint_of
from streamcost.masking.numbers import IBAN_LENGTHS, LONGEST_CARD, SHORTEST_CARD, is_card, is_iban

STARS = "***"
"""What stands in for a security code. Part of the state format."""
SHOWN_DIGITS = 4

_GAP = r"(?:[\s._\u2010-\u2015-]{1,3}|\\[nt]|%20|\+)"
_CARD_START = re.compile(rf"\d(?<!\d\d)(?=\d{{3}}(?:{_GAP}?\d){{{SHORTEST_CARD - 4}}})")
# Sixteen digits are tried before nineteen, since three more are more often the security code.
_CARD_GROUPS = ([4, 4, 4, 4], [4, 4, 4, 4, 3], [4, 6, "4,5"], [4, 4, 4, "1,3"], [8, 8], [6, "10,13"])
_CARD_LAYOUTS = [
    re.compile(rf"(?<!\b\d\.)(?<!\d\d\.)\d{{{SHORTEST_CARD},{LONGEST_CARD}}}(?!\d)"),  # Not a fraction.
    *(re.compile(_GAP.join(rf"\d{{{size}}}" for size in sizes) + r"(?!\d)") for sizes in _CARD_GROUPS),
]
_CODE_AFTER_A_CARD = re.compile(
    r"""( \*{4}\d{4} (?: [ ,;|:/-]{1,3} (?:exp\w{0,9}\W{1,3})? \d\d? [/|-] \d\d(?:\d\d)? [ ,;|:/-]{1,3}
                           | [ |/] (?=\d+\W?$) ) )
         \d{3,4} (?!\w|[./:-]\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_NAMED_CODE = re.compile(
    rf"""( (?:{CODE_NAME}) 2?+ (?:[ _-]?(?:code|number|value|no|is|was)){{0,2}} [\W_]{{0,8}} )
         \d{{2,4}} (?![^\W_]|[/:-]\d|\.\d\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_CODE_NAME = re.compile(CODE_NAME)
_CODE_STEMS = ("cv", "csc", "cav", "securit", "card", "verification")
"""Every match of `_NAMED_CODE` has one of these, and they are far quicker to look for."""
_CODE_VALUE = re.compile(r"\s*'?\d{1,4}(?:\.0)?\s*")

_AT = r"(?:@|＠|%40|\\u0040)"
_MAILBOX = r"(?:[\w.+-]|%(?!40)|\\(?=x[0-9a-f]{2}|u(?!0040)))+"
_DOMAIN = r"(?:[\w-]++\.){1,8}[^\W\d_]{2}"
_ADDRESS = re.compile(
    rf"""(?:(?<![\w.+%\\-])\\?+{_MAILBOX}(?:['’]{_MAILBOX}){{0,2}}|"[\w .]{{1,64}}")(?={_AT}{_DOMAIN})"""
)

_IBAN_START = re.compile(
    r"(?:(?<![A-Z0-9])|(?<=IBAN)|(?<=\\n))([A-Z]{2}) ?[0-9]{2}", re.IGNORECASE | re.ASCII
)
_IBAN_SHAPE = re.compile(
    r"[0-9](?:(?<=[A-Za-z]{2}.)|(?<=[A-Za-z]{2} .))[0-9]" + rf"(?:{_GAP}?[A-Za-z0-9]){{11}}"
)
"""What every IBAN has. A pattern that starts with a digit is far quicker to look for."""
_IBAN_LAYOUTS = {
    length: re.compile(rf"[A-Za-z](?:{_GAP}?[A-Za-z0-9]){{{length - 1}}}(?![0-9])")
    for length in set(IBAN_LENGTHS.values())
}
_SEPARATORS = re.compile(rf"{_GAP}")
_DIGIT = re.compile(r"\d")

_ENCODED_BODY = re.compile(
    r"(content-transfer-encoding: {0,9}(?:base64|quoted-printable)).+", re.IGNORECASE | re.DOTALL
)
_ENCODED_WORD = re.compile(r"=\?[\w*-]{1,40}\?[bq]\?[^?\s]*+(?:\?=)?", re.IGNORECASE)
"""No pattern finds personal data in the encoded parts of a raw mail, so those are masked whole."""

_JSON_PAIR = re.compile(r"""("([^"\\]{1,200})"\s{0,9}:\s{0,9})("[^"\\]*+"|\d[\d.]*+)""")
_CELL_LIKE_A_CODE = re.compile(
    r"""((?:^|[,;|\t[])["' ]{0,2})\d{3,4}(?=["' \r]{0,2}(?:$|[],;|\t]))""", re.MULTILINE
)
_LAST_VALUE = re.compile(r"[\w .+%@-]*")
_LAST_VALUE_CHARACTERS, _TELLING_DIGITS = 100, 7


def masked(text: str, hint: Hint = Hint.NONE) -> str:
    """The text with its card numbers, security codes, e-mail addresses and IBANs masked.

    >>> masked("ann@example.com paid with 4111-1111-1111-1111, CVV 123, to DE89 3704 0044 0532 0130 00")
    '***@example.com paid with ****1111, CVV ***, to DE****3000'
    """
    if ":" in text:
        text = _ENCODED_WORD.sub(STARS, _ENCODED_BODY.sub(rf"\1 {STARS}", text))
    if "@" in text or "＠" in text or "40" in text:
        text = _ADDRESS.sub(STARS, text)
    if not _DIGIT.search(text):
        return text
    if _IBAN_SHAPE.search(text):
        text = _replaced(text, _IBAN_START, lambda start: _iban_at(start, hint))
    text = _replaced(text, _CARD_START, lambda start: _card_at(start, hint))
    if STARS in text:
        text = _CODE_AFTER_A_CARD.sub(rf"\1{STARS}", text)
    return without_codes(text)


def masked_value(value: object, hint: Hint) -> object:
    """A string or a number as it may be shown. A number that is masked becomes a string."""
    if hint is Hint.CODE and is_code(value):
        return STARS
    if digits := card_digits(value, hint):
        return _card_mask(digits)
    if not isinstance(value, str) or (hint is Hint.SERIAL and value.strip().isdecimal()):
        return value
    return masked(value, hint)


def masked_fragment(text: str) -> str:
    """Mask a record that cannot be parsed, where a value may be cut short or have no name.

    >>> masked_fragment('{"cvc": 7, "pan": "4111 1111 1111 11'), masked_fragment("t1,9.99,123,FR")
    ('{"cvc": "***", "pan": "***', 't1,9.99,***,FR')
    """
    if "{" not in text:
        text = _CELL_LIKE_A_CODE.sub(rf"\1{STARS}", text)
    return _JSON_PAIR.sub(_masked_pair, _without_cut_value(masked(text)))


def _without_cut_value(text: str) -> str:
    """Masks the end of a text that was cut, if that may be the start of a card number, address or IBAN."""
    match = _LAST_VALUE.match(text[: -_LAST_VALUE_CHARACTERS - 1 : -1])
    start = len(text) - (match.end() if match else 0)
    end = text[start:]
    may_be_personal = "@" in end.lstrip("@") or len(_DIGIT.findall(end)) >= _TELLING_DIGITS
    return text[:start] + STARS if may_be_personal else text


def is_code(value: object) -> bool:
    """Whether a value in a field named like a security code is one, and not a result such as "M"."""
    if isinstance(value, str):
        return _CODE_VALUE.fullmatch(value) is not None
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


def without_codes(text: str) -> str:
    """The text with only its security codes masked: those that it names, as in "CVV: 123"."""
    lowered = text.lower()
    if any(stem in lowered for stem in _CODE_STEMS) and _CODE_NAME.search(lowered):
        return _NAMED_CODE.sub(rf"\1{STARS}", text)
    return text


def card_digits(value: object, hint: Hint) -> str | None:
    """The digits of a value that is a card's number and nothing else, however it is written."""
    if isinstance(value, int | float):
        is_long = 10 ** (SHORTEST_CARD - 1) <= value < 10**LONGEST_CARD and value == int(value)
        digits = str(int(value)) if is_long else ""
    elif isinstance(value, str):
        text = value.strip().removesuffix(".0")
        may_be_one = len(text) >= SHORTEST_CARD and text[:4].isdecimal()
        if not may_be_one or not any(layout.fullmatch(text) for layout in _CARD_LAYOUTS):
            return None
        digits = _SEPARATORS.sub("", text)
    else:
        return None
    return digits if is_card(digits, hint) else None


def _replaced(
    text: str, starts: re.Pattern[str], find: Callable[[re.Match[str]], tuple[int, str] | None]
) -> str:
    """Mask the text from each of `starts` for which `find` gives an end and a mask."""
    parts, done = [], 0
    for start in starts.finditer(text):
        if start.start() >= done and (found := find(start)):
            parts += [text[done : start.start()], found[1]]
            done = found[0]
    return "".join([*parts, text[done:]])


def _card_at(start: re.Match[str], hint: Hint) -> tuple[int, str] | None:
    hint = hint if hint is Hint.CARD else Hint.NONE
    for layout in _CARD_LAYOUTS:
        match = layout.match(start.string, start.start())
        if match and is_card(digits := _SEPARATORS.sub("", match[0]), hint):
            return match.end(), _card_mask(digits)
    return None


def _card_mask(digits: str) -> str:
    return f"****{digits[-SHOWN_DIGITS:]}"


def _iban_at(start: re.Match[str], hint: Hint) -> tuple[int, str] | None:
    length = IBAN_LENGTHS.get(country := start[1].upper())
    if length and (match := _IBAN_LAYOUTS[length].match(start.string, start.start())):
        characters = _SEPARATORS.sub("", match[0])
        if hint is Hint.IBAN or is_iban(characters):
            return match.end(), f"{country}****{characters[-SHOWN_DIGITS:]}"
    return None


def _masked_pair(pair: re.Match[str]) -> str:
    """A name and its value in broken JSON, masked by what the name says."""
    head, name, written = pair.groups()
    shown = masked_value(value := written.strip('"'), hint_of(name))
    return pair[0] if shown == value else f'{head}"{shown}"'
