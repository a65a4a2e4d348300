"""The signs and codes of currencies, and which of them name the same one."""

import re

_CODES_BY_SIGN = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP JMD TTD",
    "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "S$": "SGD",
    "HK$": "HKD", "NT$": "TWD", "MX$": "MXN", "R$": "BRL",
    "€": "EUR", "£": "GBP EGP", "¥": "JPY CNY RMB", "円": "JPY", "元": "CNY RMB TWD", "₩": "KRW", "원": "KRW",
    "₹": "INR", "Rs": "INR PKR LKR NPR", "Rp": "IDR", "RM": "MYR", "₫": "VND", "฿": "THB", "₱": "PHP",
    "₽": "RUB", "руб": "RUB", "₴": "UAH", "грн": "UAH", "₸": "KZT", "₺": "TRY", "TL": "TRY", "₪": "ILS",
    "₦": "NGN", "KSh": "KES", "₿": "BTC", "kr": "SEK NOK DKK ISK", "Fr": "CHF XOF XAF", "zł": "PLN",
    "Kč": "CZK", "Ft": "HUF", "lei": "RON", "лв": "BGN", "S/": "PEN",
}  # fmt: skip
_WITHOUT_A_SIGN = "AED BDT BHD CRC DZD GHS JOD KWD OMR QAR RSD SAR TND TZS UGX ZAR"
_CODES = sorted({*" ".join([*_CODES_BY_SIGN.values(), _WITHOUT_A_SIGN]).split()})
_SIGNS_BY_WORD = {"dollar": "$", "euro": "€", "rupee": "₹", "yen": "円"}
_APART = "Rp|RM|TL|Ft|S/|lei|KSh|PEN|CRC|DOP|RSD|JOD|BTC|RMB"
"""The names that need a space beside their amount: RM12 is likelier a room."""

_SIGN = re.compile(r"[A-Z]{0,2}[$¢£¥฿\u20a0-\u20c0]")
_LETTERED = [name for name in (*_CODES, *_CODES_BY_SIGN) if name[0].isalpha() and "$" not in name]
_ATTACHED = "|".join(name for name in _LETTERED if name not in _APART.split("|"))
_IN_ANY_CASE = "(?i:usd|eur|gbp|chf)"
ATTACHED_CURRENCY = rf"{_SIGN.pattern}|(?:{_ATTACHED})(?:(?<![A-Z])\.)?"
"""A pattern for a currency that may touch its amount."""
CURRENCY = (
    rf"{ATTACHED_CURRENCY}|(?:{_APART}|{_IN_ANY_CASE})\.?(?=\ )"
    rf"|(?<=\ )(?:{_APART}|{_IN_ANY_CASE}|(?i:{'|'.join(_SIGNS_BY_WORD)})[sS]?)"
)
"""A pattern for a currency as it stands before or after an amount."""
_NAMES = {name.casefold(): name for name in (*_CODES, *_CODES_BY_SIGN)} | {
    word + plural: sign for word, sign in _SIGNS_BY_WORD.items() for plural in ("", "s")
}


def currency_named(text: str) -> str | None:
    """The usual spelling of a currency's sign or code; None for other text.

    >>> [currency_named(text) for text in ("eur", "kr.", "Dollars", "kg")]
    ['EUR', 'kr', '$', None]
    """
    return text if _SIGN.fullmatch(text) else _NAMES.get(text.casefold().removesuffix("."))


def may_be_same(one: str, other: str) -> bool:
    """Whether two signs or codes can name one currency.

    >>> may_be_same("$", "USD"), may_be_same("US$", "CAD"), may_be_same("$", "£")
    (True, False, False)
    """
    codes, others = (set(_CODES_BY_SIGN.get(name, name).split()) for name in (one, other))
    return not codes.isdisjoint(others)
