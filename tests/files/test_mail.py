"""Files and folders of mail give one event for each message, and take labels from folders or files."""

import gzip
import mailbox
from contextlib import closing

import pytest

from streamcost.config import parse_config
from streamcost.files import open_records
from tests.support.mail import labelled_messages, message

CONFIG = '[costs]\nfalse_negative = 1\nfalse_positive = 1\n[event]\ntext = ["subject", "body"]\n'
ENVELOPE = b"From ann@example.com Mon Jan  5 09:28:00 2026\n"
MESSAGES = list(labelled_messages(60))


def records_in(folder):
    with open_records(folder, parse_config("")) as file:
        return [record.value for batch in file.batches() for record in batch], file.notes


def sorted_into_folders(root):
    for number, (mail, label) in enumerate(MESSAGES):
        (folder := root / ("spam" if label else "ham")).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.eml").write_bytes(mail.as_bytes())
    return root


@pytest.mark.parametrize("encode", [bytes, gzip.compress, lambda raw: raw.decode().encode("utf-16")])
def test_a_mail_is_one_event(read, encode):
    mail = message("Grüße", "Café", cte="base64", sender='"Lee, Ann" <ann@example.com>')
    mail["Received"], mail["User-Agent"] = "by mx.example.com; Tue, 6 Jan 2026 10:00:00 +0100", "Quill"
    mail.add_attachment(b"%PDF-", "application", "pdf", filename="bill.pdf")
    [fields], _ = read(encode(mail.as_bytes().replace(b"\n", b"\r\n")), name="export.txt")
    assert {name: value for name, value in fields.items() if value} == {
        "id": "0.x@mail.example.com",
        "message_id": "<0.x@mail.example.com>",
        "time": "2026-01-06T09:00:00+00:00",
        "from": "ann@example.com",
        "mailer": "Quill",
        "content_type": "multipart/mixed",
        "attachments": ["bill.pdf"],
        "subject": "Café",
        "body": "Grüße",
    }


@pytest.mark.parametrize("encode", [bytes, gzip.compress, lambda raw: raw.replace(b"\n", b"\r\n")])
def test_an_mbox_is_split_at_its_messages_alone(read, encode):
    messages = [
        b"Subject: caf\xe9\nDate: never\n\nOne\n\nFrom now on\n>From here\n\n",
        b"Subject: b\n\nTwo\n",
    ]
    records, _ = read(encode(b"".join(ENVELOPE + raw for raw in messages)), name="Inbox")
    assert [(fields["subject"], fields["body"].split(), fields["time"]) for fields in records] == [
        ("café", ["One", "From", "now", "on", "From", "here"], None),
        ("b", ["Two"], None),
    ]
    assert records[0]["id"] != records[1]["id"]


def test_a_maildir_is_read_in_order_of_time_with_its_folders(tmp_path):
    inbox = mailbox.Maildir(tmp_path / "inbox")
    junk = inbox.add_folder("Junk")
    for number in (3, 0, 2, 1):
        (junk if number % 2 else inbox).add(message(str(number), number=number))
    (tmp_path / "inbox/tmp/unfinished").write_bytes(message("half").as_bytes())
    (tmp_path / "inbox/dovecot-uidlist").write_text("3 V1 N5")
    found = [(fields["body"], fields["@folder"]) for fields in records_in(tmp_path / "inbox")[0]]
    assert found == [("0", "inbox"), ("1", "Junk"), ("2", "inbox"), ("3", "Junk")]


def test_mboxes_are_folders_and_other_files_are_noted(tmp_path):
    for name, numbers in {"good.mbox": [1], "bad": [0, 2]}.items():
        with closing(mailbox.mbox(tmp_path / name)) as box:
            for number in numbers:
                box.add(message("text", number=number))
    (tmp_path / "README").write_text("Two mailboxes.")
    records, [note] = records_in(tmp_path)
    assert [fields["@folder"] for fields in records] == ["bad", "good", "bad"]
    assert "README" in note


def test_damaged_files_do_not_stop_a_replay(tmp_path, replay):
    (folder := tmp_path / "mail").mkdir()
    (folder / "0.eml.gz").write_bytes(gzip.compress(message("cut").as_bytes())[:40])
    (folder / "1.eml").write_bytes(bytes(range(256)))
    (folder / "2.eml").write_bytes(b"From: " + b"(" * 1_500 + b"\nDate: 1 Jan 0001 00:00 +0900\n\nodd")
    (folder / "3.eml").write_bytes(message("whole").as_bytes())
    summary, predictions = replay(CONFIG, folder)
    assert (len(predictions), sum(summary["dead_letters"].values())) == (3, 1)


def test_init_takes_labels_from_folders(tmp_path, init, replay):
    guess = init(folder := sorted_into_folders(tmp_path / "mail"))
    assert (guess.config.event.label, guess.config.event.positive) == ("@folder", ("spam",))
    _, predictions = replay(guess.text, folder)
    assert [each["id"] for each in predictions] == [f"{number}.x@mail.example.com" for number in range(60)]
    assert "body" in guess.config.event.text


@pytest.mark.parametrize("key", ["{n}.x@mail.example.com", "<{n}.x@mail.example.com>", "{n}.eml"])
def test_init_joins_a_file_of_labels(tmp_path, init, replay, key):
    (folder := tmp_path / "mail").mkdir()
    for number, (mail, _) in enumerate(MESSAGES):
        (folder / f"{number}.eml").write_bytes(mail.as_bytes())
    rows = [f"{key.format(n=number)},{label}\n" for number, (_, label) in enumerate(MESSAGES)]
    (labels := tmp_path / "verdicts.csv").write_text("mail,spam\n" + "".join(rows))
    _, predictions = replay(init(folder, "--labels", labels).text, folder, "--labels", labels)
    assert [each["probability"] > 0.5 for each in predictions[40:]] == [label for _, label in MESSAGES[40:]]


def test_where_a_mail_was_kept_is_no_feature(tmp_path, replay):
    config = CONFIG + 'label = "@folder"\npositive = ["spam"]\nnegative = ["ham"]\n'
    folder = sorted_into_folders(tmp_path / "mail")
    plain, ignored = (replay(config + more, folder)[1] for more in ("", 'ignore = ["@file"]'))
    assert [each["probability"] for each in plain] == [each["probability"] for each in ignored]
