"""A raw mail or HTML in a text field is learned as its plain text, and other texts stay as they are."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcost.events.mail import plain_text
from streamcost.masking.text import masked
from tests.support.mail import labelled_messages, message
from tests.support.streams import run

CONFIG = '[event]\ntext = ["text"]\n[costs]\nfalse_negative = 1\nfalse_positive = 1\n'
MIME = "MIME-Version: 1.0\n"


@pytest.mark.parametrize(
    ("body", "charset", "cte"),
    [
        ("Grüße aus Köln " * 9 + "!", "iso-8859-1", "quoted-printable"),
        ("Привет из Омска", "koi8-r", "base64"),
        ("会議の資料", "iso-2022-jp", "7bit"),
        ("“naïve” café", "windows-1252", "base64"),
    ],
)
def test_bodies_and_headers_are_decoded(body, charset, cte):
    mail = message(body, "Überfällig: €5", charset=charset, cte=cte)
    mail["List-Id"], mail["X-Mailer"] = "<tea.example.org>", "Quill 2"
    headers = ["Ann Lee <ann@example.com>", "<tea.example.org>", "Quill 2", "Überfällig: €5"]
    assert plain_text(mail.as_bytes().decode()).split("\n") == [*headers, body]


def test_a_mail_that_was_recoded_for_json_keeps_its_accents():
    assert plain_text("Content-Type: text/plain; charset=iso-8859-1\n\nGrüße") == "Grüße"


def test_one_alternative_is_read_and_attachments_are_only_named():
    mail = message("See HTML")
    mail.add_alternative("<p>Your parcel is waiting</p>", subtype="html")
    mail.add_attachment(b"\0\1" * 99, "application", "zip", filename="fäktura.zip")
    mail.add_attachment(message("Forwarded words"))
    lines = plain_text(mail.as_string()).split("\n")[1:]
    assert lines == ["fäktura.zip", "Hello", "Your parcel is waiting", "Forwarded words"]


@pytest.mark.parametrize(
    "html",
    [
        "<!DOCTYPE html><html><head><style>td {color: red}</style></head><body>Pay <b>n</b>ow &amp; win",
        "<table><tr><td>Pay</td><td>now<!-- hidden --></td></tr></table><script>a<b</script>&#38;&nbsp;win",
        "Pay<br>now<BR/><![if mso]>&<![odd]><br />win",
    ],
)
def test_html_is_its_visible_text(html):
    assert plain_text(html) == "Pay now & win"


@pytest.mark.parametrize(
    "text",
    [
        "Subject: meter 7 for june\nplease see : the attached\n\nthanks",
        "From: bo@example.com\nSubject: tyres\nOrganization: Wheels\n\nWhich ones?",
        "Received: a broken lamp\nWanted: a refund",
        "Why does <div> need a </div> here?",
        "<ACM> rose, as 3 < 4",
    ],
)
def test_other_texts_lose_nothing(text):
    assert plain_text(text) == text


@pytest.mark.parametrize(
    "rest",
    [
        "Content-Type: text/plain; charset=no-such\n\nstill here",
        "Content-Type: text/plain; charset=hex\nSubject: =?x?b?!?= =?utf-8?q?=ff\n\nstill here",
        "Content-Type: multipart/mixed; boundary=b\n\nstill here",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nstill here",
        "Content-Transfer-Encoding: BASE64 \n\nc3RpbGwgaGVyZQ",
        "Content-Disposition: inline; filename*=a; filename*0=b\n\nstill here",
        "Content-Type: text/html\n\nstill here <i>&#" + "9" * 5_000 + ";" + "<a " * 9_000,
        "Content-Type: message/rfc822\n\n" * 1_100 + "still here",
        "still here \ud800",
    ],
    ids=range(9),
)
def test_a_malformed_mail_keeps_its_words(rest):
    assert "still here" in plain_text(MIME + rest)


PIECES = [
    *("Content-Type: ", "multipart/mixed", "message/rfc822", "message/delivery-status", "text/html"),
    *("; boundary=b", "; charset=", "; name*=", "utf-7", "idna", "''", "%ff", "\n--b", "\n", "\n\n", "\0"),
    *(
        "Subject: ",
        "=?",
        "utf-8?b?",
        "?=",
        "Content-Transfer-Encoding: ",
        "base64",
        "uue",
        "é",
        "+2AA-",
        "<![",
    ),
]


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_mail_gives_valid_text(pieces):
    text = plain_text(MIME + "".join(pieces))
    assert text.encode().decode() == text


def test_a_template_changes_no_prediction():
    posts = [(mail.get_content(), label) for mail, label in labelled_messages(25)]

    def probabilities(template):
        events = [{"text": template.format(text), "label": label} for text, label in posts]
        return [prediction.probability for prediction in run(events, CONFIG).predictions]

    assert probabilities('<div class="row"><p>{}</p></div>') == probabilities("{}")


def test_reasons_mask_what_an_encoding_hid():
    texts = ["write to zorblat@example.com", "see you at lunch"]
    raw = [f"Content-Transfer-Encoding: base64\n\n{base64.b64encode(t.encode()).decode()}" for t in texts]
    driver = run(
        [{"text": raw[n % 2], "label": 1 - n % 2} for n in range(30)], CONFIG + "[decision]\nreasons = 9"
    )
    reasons = str([prediction.reasons for prediction in driver.predictions])
    assert "write" in reasons
    assert "zorblat" not in reasons


def test_the_encoded_parts_of_a_mail_are_never_shown():
    raw = "From: =?utf-8?b?YW5uQGV4YW1wbGUuY29t?=\nContent-Transfer-Encoding: base64\n\nNDExMTExMTE="
    assert masked(raw) == "From: ***\nContent-Transfer-Encoding: base64 ***"
