"""Recognises HTML, and gives the text that a reader would see in it."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from itertools import islice

_INLINE = "a abbr b big code em font i mark s small span strike strong sub sup tt u wbr"
_BLOCKS = "article blockquote body center div h[1-6] head html li ol p pre section style table td title tr ul"
_NAME = "|".join(f"{_INLINE} {_BLOCKS}".split())
_PAGE = re.compile(r"[\s\ufeff]*+<(?:!doctype html|html|head|body)[\s>]", re.IGNORECASE)
_OPENING = re.compile(rf"[\s\ufeff]*+<(?:!--|\?xml|(?:{_NAME}|img|meta)[\s>])", re.IGNORECASE)
_END = re.compile(rf"<(?:/(?:{_NAME})|br ?/?)>", re.IGNORECASE)
_ENDS_IN_A_FRAGMENT = 3
"""A text that begins with words is HTML if it has so many end tags. With fewer, it may be about HTML."""
_HOST = re.compile(r"\s*https?://(?:[^/?#@]*@)?([\w.-]+)", re.IGNORECASE)
_WITHIN_WORDS = frozenset(_INLINE.split())


def is_html(text: str) -> bool:
    """Whether a text is a page or a fragment of HTML.

    >>> is_html("<p>Paid</p>"), is_html("Acme <ACM> rose, since p < 0.05")
    (True, False)
    """
    if "<" not in text:
        return False
    needed = 0 if _PAGE.match(text) else 1 if _OPENING.match(text) else _ENDS_IN_A_FRAGMENT
    return len(list(islice(_END.finditer(text), needed))) == needed


def html_text(html: str) -> str:
    """The visible text, and then the hosts that it links to.

    >>> html_text('<style>p {}</style><p>Fr<b>ee</b> &amp; <a href="https://example.com/7">easy</a></p>')
    'Free & easy example.com'
    """
    reader = _TextReader()
    # The parser raises at a marked section that it does not know, and at a character number too long to read.
    # A last tag ends the text, since `close` takes quadratic time on tags that are left open.
    with suppress(ValueError):
        reader.feed(html.replace("<![", "<! ") + " <br>")
    return " ".join([*"".join(reader.pieces).split(), *reader.hosts])


class _TextReader(HTMLParser):
    """Collects the pieces of text outside scripts and styles, and the hosts of links."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hosts: dict[str, None] = {}
        self._is_in_code = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self._is_in_code = tag in ("script", "style")
        if tag == "a" and (link := _HOST.match(dict(attrs).get("href") or "")):
            self.hosts[link[1]] = None

    def handle_endtag(self, tag: str) -> None:
        self._is_in_code = False
        if tag not in _WITHIN_WORDS:
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_in_code:
            self.pieces.append(data)
