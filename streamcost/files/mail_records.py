"""Splits a file of mail into its messages, and gives each message's fields."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from email.utils import getaddresses

from xxhash import xxh3_64_hexdigest

from streamcost.events.mail import Mail, is_mail
from streamcost.events.records import Fields
from streamcost.files.context import RawRecords, ReadContext, in_batches
from streamcost.files.encoding import to_utf8
from streamcost.files.source import ByteSource

_ENVELOPE = re.compile(rb"\s*From \S* +(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun).*\n[A-Za-z][\w-]*:")
"""The line that begins each message of an mbox, and a header."""
_SENDER = re.compile(rb"\s*(?:[\w-]++:.*+\n(?:[ \t].*+\n)*+){0,60}?(?i:from): .*@.*\n(?:[ \t]|[\w-]+:|\r?\n)")
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_MESSAGE_ID = re.compile(r"<([^<>]+)>")
_HEADER_BYTES = 100_000
_BODY_CHARACTERS = 100_000
"""More than the model reads, and few enough for a Kafka record."""


def holds_mail(start: bytes) -> bool:
    """Whether a file that begins so is a mail or an mbox."""
    start = start[:_HEADER_BYTES]
    return bool(_ENVELOPE.match(start) or _SENDER.match(start)) or is_mail(start.decode("latin-1"))


def messages_in(source: ByteSource) -> Iterator[tuple[bytes, float]]:
    """Each raw message of a file, with the share of the file that has then been read."""
    if not source.head.lstrip().startswith(b"From "):
        yield b"".join(source.chunks()), 1.0
        return
    import mailbox  # Few files need it.

    message = b""
    with closing(mailbox.mbox(source.seekable(), create=False)) as box:
        for number, key in enumerate(box.iterkeys()):
            piece = box.get_bytes(key, from_=True)
            # The library also splits at a sentence that begins with "From", if the writer has not escaped it.
            if message and (_ENVELOPE.match(piece) or holds_mail(piece.partition(b"\n")[2])):
                yield _ESCAPED_FROM.sub(rb"\1", message), number / len(box)
                message = b""
            message += piece
    yield _ESCAPED_FROM.sub(rb"\1", message), 1.0


def mail_fields(raw: bytes) -> Fields:
    """A message as an event. Without a Message-ID, its id is a hash of its bytes."""
    mail = Mail(raw)
    (body, attachments), time, message_id = mail.contents(), mail.time, mail.header("message-id")
    bare_id = bracketed[1] if (bracketed := _MESSAGE_ID.search(message_id)) else message_id.strip("<>")
    fields = {
        "id": bare_id or xxh3_64_hexdigest(raw),
        "message_id": message_id,
        "time": time and time.isoformat(),
        "from": _address(mail.header("from")),
        "reply_to": _address(mail.header("reply-to")),
        "to": _address(mail.header("to")),
        "list": mail.mailing_list,
        "mailer": mail.mailer,
        "content_type": mail.header("content-type").partition(";")[0].lower(),
        "attachments": attachments,
        "subject": mail.header("subject"),
        "body": body[:_BODY_CHARACTERS],
    }
    return {name: value or None for name, value in fields.items()}


def _address(header: str) -> str:
    """The first address of a header, without the person's name, which masking would not recognise."""
    with suppress(RecursionError):  # Comments may be nested without end.
        return next((address for _, address in getaddresses([header]) if "@" in address), "")
    return ""


class MailReader:
    """Reads one mail, or the messages of an mbox in their order."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        # A mail names its own charsets, so only a file that an editor has saved as Unicode is recoded.
        self._source = source if holds_mail(source.head) else source.copy(to_utf8(source.chunks(), context))
        self.progress = 0.0

    def read(self) -> Iterator[RawRecords]:
        return in_batches(self._records())

    def preview(self) -> Iterator[RawRecords]:
        """Nothing, since no date of a mail is ambiguous."""
        return iter(())

    def _records(self) -> Iterator[Fields]:
        for raw, share in messages_in(self._source):
            self.progress = share
            yield mail_fields(raw)
