"""Users' text, made safe to show."""


def printable(text: str) -> str:
    r"""A newline or an escape code is shown, not obeyed.

    >>> print(printable("two\nlines"))
    two\nlines
    """
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
