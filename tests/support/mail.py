"""Made-up mail, written by the standard library."""

import random
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage

_START = datetime(2026, 1, 5, tzinfo=UTC)
_WORDS = {
    0: "agenda minutes draft review lunch budget meeting notes the a for your",
    1: "prize winner pills bonus casino claim offer cheap the a for your",
}


def message(body, subject="Hello", *, number=0, sender="Ann Lee <ann@example.com>", **content):
    mail = EmailMessage()
    mail["From"], mail["Subject"], mail["Message-ID"] = sender, subject, f"<{number}.x@mail.example.com>"
    mail["Date"] = _START + timedelta(hours=number)
    mail.set_content(body, **content)
    return mail


def labelled_messages(count):
    """Pairs of a mail and its label. Only the words of its body, which is in base64, tell the label."""
    generator = random.Random(0)
    for number in range(count):
        label = int(generator.random() < 0.35)
        body = " ".join(generator.choices(_WORDS[label].split(), k=20))
        yield message(body, number=number, cte="base64"), label
