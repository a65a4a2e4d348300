"""A file in RIS gives one event for each reference."""

import pytest

EXPORT = """Provider: a library

1.
TY  - JOUR
T1  - Tills that
  come up short
A1  - Doe, J.
A1  - Müller, K.
N2  - We count twice.
Y1  - 2019/03/01/
JF  - Shop Studies
KW  - tills
cash
DO  - 10.1000/7
ZZ  - unknown
ER  -

2.
TY - BOOK
ID - 12
TI - Without an end
TY  - CHAP
TI  - Cut short"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("cp1252", "\r")])
def test_each_reference_is_an_event(read, encoding, newline):
    (first, second, third), _ = read(EXPORT.replace("\n", newline).encode(encoding), name="export.txt")
    assert first == {
        "id": "10.1000/7",
        "type": "JOUR",
        "doi": "10.1000/7",
        "title": "Tills that come up short",
        "abstract": "We count twice.",
        "journal": "Shop Studies",
        "year": 2019,
        "authors": ["Doe, J.", "Müller, K."],
        "keywords": ["tills", "cash"],
    }
    assert second == {"id": "12", "type": "BOOK", "title": "Without an end"}
    assert third["title"] == "Cut short"


@pytest.mark.parametrize(
    ("note", "label"),
    [
        ("ASReview_relevant", 1),
        ("ASReview_irrelevant", 0),
        ("ASReview_not_seen", None),
        ('RAYYAN-INCLUSION: {"A"=>"Excluded"} | RAYYAN-EXCLUSION-REASONS: wrong drug', 0),
        ('RAYYAN-INCLUSION: {"A"=>"Included", "B"=>"Excluded"}', None),
    ],
)
def test_a_screening_note_is_the_label_and_no_feature(read, note, label):
    [fields], _ = read(f"TY  - JOUR\nN1  - Cited by 3\nN1  - {note}\nER  - \n")
    assert (fields.get("label"), fields["notes"]) == (label, "Cited by 3")


def test_a_keyword_can_be_the_label(tmp_path, replay):
    papers = (
        f"TY  - JOUR\nTI  - On {n}\nKW  - soil\nKW  - {'keep' if n % 4 else 'drop'}\nER  - \n"
        for n in range(8)
    )
    (tmp_path / "papers.ris").write_text("".join(papers))
    config = '[event]\ntext = ["title"]\nlabel = "keywords"\npositive = ["keep"]\nnegative = "*"\n'
    summary, predictions = replay(config + "[costs]\nfalse_negative = 1\nfalse_positive = 1", "papers.ris")
    assert (len(predictions), summary["true_positives"] + summary["false_negatives"]) == (8, 6)
