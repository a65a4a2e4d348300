"""Recognises a raw mail, and decodes its headers and its MIME parts. No mail is too malformed to be read."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.headerregistry import HeaderRegistry
from email.message import Message
from email.parser import BytesParser
from email.utils import parsedate_to_datetime
from typing import NamedTuple, cast

from streamcost.events.html_text import html_text, is_html

_MAIL = re.compile(
    r"""\s*+ (?:From\ .*+\n)? (?: [\w.-]++: .*+\n (?:[ \t].*+\n)*+ ){0,200}?
        (?i: mime-version:\s*1 | content-type:\s*\w+/ | content-transfer-encoding: | message-id:\s*\S+@
           | received:\s*(?:from|by)\s | return-path:\s*< | (?:subject|from):.{0,99}=\?[\w-]+\?[bq]\? )""",
    re.VERBOSE,
)
"""Headers, up to one that only a mail program writes. A person may well type "Subject:" or "From:"."""
_HEADER_CHARACTERS = 2_000
_UNSTRUCTURED = HeaderRegistry(use_default_map=False)
_WIDER_CHARSETS = {"us-ascii": "cp1252", "iso-8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
"""Mail programs name these charsets, and then use the characters of a wider one."""


def is_mail(text: str) -> bool:
    r"""Whether a text is a mail with its headers.

    >>> is_mail("Subject: Hi\nMIME-Version: 1.0\n\nLunch?"), is_mail("Subject: Hi\nFrom: Ann\n\nLunch?")
    (True, False)
    """
    return _MAIL.match(text) is not None


class Contents(NamedTuple):
    """The text of a mail's parts, and the names of its attachments."""

    body: str
    attachments: list[str]


class Mail:
    """A mail, which is decoded as far as it is asked for."""

    def __init__(self, raw: bytes) -> None:
        self._raw = raw.lstrip()
        self._top = BytesParser().parsebytes(self._raw, headersonly=True)
        self._headers = {name.lower(): value for name, value in reversed(list(self._top.raw_items()))}

    def header(self, *names: str) -> str:
        """The first of these headers that the mail has, decoded and on one line; empty if it has none."""
        return _header_text(next(filter(None, map(self._headers.get, names)), ""))

    @property
    def time(self) -> datetime | None:
        """When the last server received it, or else its own date, which a sender can forge."""
        for text in (self.header("received").rpartition(";")[2], self.header("date")):
            with suppress(ValueError, OverflowError):
                time = parsedate_to_datetime(text)
                return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
        return None

    @property
    def mailer(self) -> str:
        return self.header("x-mailer", "user-agent")

    @property
    def mailing_list(self) -> str:
        return self.header("list-id", "mailing-list", "x-mailing-list")

    def contents(self) -> Contents:
        """The decoded parts. Where their structure cannot be read, the body is taken as it stands."""
        try:
            return _contents(BytesParser().parsebytes(self._raw))
        except (RecursionError, LookupError, TypeError, ValueError):
            return Contents(_decoded(_payload(self._top), None), [])

    def as_text(self) -> str:
        """One text of all that a model learns from. The body comes last, since a long text is cut."""
        body, attachments = self.contents()
        headers = self.header("from"), self.header("reply-to"), self.mailing_list, self.mailer
        return "\n".join(filter(None, [*headers, *attachments, self.header("subject"), body]))


def plain_text(text: str) -> str:
    """The text that a raw mail or HTML stands for. Any other text stays as it is."""
    if is_mail(text):
        return Mail(text.encode(errors="replace")).as_text()
    return html_text(text) if is_html(text) else text


def _contents(part: Message) -> Contents:
    name = _header_text(part.get_filename(""))
    is_attached = part.get_content_disposition() == "attachment"
    if part.is_multipart():
        parts = [_contents(each) for each in cast(list[Message], part.get_payload())]
        bodies = [each.body for each in parts if each.body]
        if part.get_content_subtype() == "alternative":  # The shorter may only say "view this as HTML".
            bodies = [max(bodies, key=len, default="")]
        return Contents("\n".join(bodies), [name for each in parts for name in each.attachments])
    # A multipart whose boundary is missing has one body, which is better read than lost.
    if is_attached or part.get_content_maintype() not in ("text", "multipart"):
        return Contents("", [name or part.get_content_type()])
    text = _decoded(_payload(part), part.get_content_charset())
    is_markup = part.get_content_subtype() == "html" or is_html(text)
    return Contents(html_text(text) if is_markup else text.replace("\r\n", "\n").strip(), [])


def _payload(part: Message) -> bytes:
    # The library does not know an encoding that has a space after it.
    if encoding := part.get("content-transfer-encoding"):
        part.replace_header("content-transfer-encoding", str(encoding).strip())
    return cast(bytes, part.get_payload(decode=True))


def _header_text(raw: str) -> str:
    text = raw[:_HEADER_CHARACTERS]
    if not text.isascii():
        text = _decoded(text.encode(errors="surrogateescape"), None)
    text = " ".join(text.split())
    with suppress(ValueError):
        text = str(_UNSTRUCTURED("", text)) if "=?" in text else text
    return text


def _decoded(content: bytes, charset: str | None) -> str:
    """Bytes as text. Valid UTF-8 is taken as such, since a mail in a JSON string has been recoded to it."""
    if not content.isascii():
        with suppress(UnicodeDecodeError):
            return content.decode()
    if charset:
        with suppress(LookupError, ValueError):
            text = content.decode(_WIDER_CHARSETS.get(charset, charset), "replace")
            return text.encode(errors="replace").decode()  # UTF-7 can give half a character.
    return content.decode("cp1252", "replace")
