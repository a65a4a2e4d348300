"""Gives a whole number one spelling as a code, also where a program has written it as a float."""

import re

_WHOLE_FLOAT = re.compile(
    r"""(?! -?[1-9][0-9]{0,2}[.,]000$ )                # 12.000 may be twelve thousand
        (?P<digits> -?(?:0|[1-9][0-9]*) ) [.,]0+       # as pandas and databases write it
        | -?[1-9] (?:\.[0-9]+)? [eE]\+[0-9]{1,2}       # as R writes 100000""",
    re.VERBOSE,
)


def plain_code(text: str) -> str:
    """A whole number that is written as a float, in its digits alone. Any other text stays as it is.

    Ids, keys and categories are stored in this form, so it is part of the state format.

    >>> [plain_code(text) for text in ("5733.0", "5733,00", "1e+05", "1.10", "007.0", "12.000", "12e34")]
    ['5733', '5733', '100000', '1.10', '007.0', '12.000', '12e34']
    """
    if not (match := _WHOLE_FLOAT.fullmatch(text)):
        return text
    if digits := match["digits"]:
        return "0" if digits == "-0" else digits
    return str(int(number)) if (number := float(text)).is_integer() else text
