"""Workbooks are read, and what is no table is never read as one."""

import datetime
import gzip
import io

import fastavro
import openpyxl
import pytest

from streamcost.errors import InputError

PAID = datetime.datetime(2026, 4, 3, 9, 28)
ROWS = [["id", "time", "amount", "branch"], [7, PAID, 1.125, "0742"], [8, PAID, 20, 'a, "b"\nc']]
RECORDS = [
    {"id": "7", "time": "2026-04-03 09:28:00", "amount": 1.125, "branch": "0742"},
    {"id": "8", "time": "2026-04-03 09:28:00", "amount": 20, "branch": 'a, "b"\nc'},
]


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("config", ["", '[input]\ndecimal = ","\nseparator = ";"\nencoding = "cp1251"'])
@pytest.mark.parametrize(
    ("name", "pack"), [("a.xlsx", bytes), ("export", bytes), ("a.xlsx.gz", gzip.compress)]
)
def test_a_sheet_gives_its_values_whatever_is_stated_for_text_files(read, config, name, pack):
    assert read(pack(workbook(payments=ROWS)), config, name)[0] == RECORDS


def test_titles_margins_and_totals_are_skipped(read):
    rows = [[], ["Payments in April"], [], *ROWS, ["Total", None, 21.125]]
    content = workbook(payments=[[None, *row] for row in rows])
    assert read(content, name="a.xlsx")[0] == read(content, "input.header_line = 4", "a.xlsx")[0] == RECORDS


def test_of_several_sheets_the_one_with_the_fields_is_read_unless_another_is_named(read):
    content = workbook(rates=[["code", "rate"], *[["EUR", 1]] * 9], empty=[], payments=ROWS)
    values, (note, *_) = read(content, name="a.xlsx")
    assert (values, "only the sheet 'payments'" in note) == (RECORDS, True)
    assert len(read(content, 'input.sheet = "rates"', "a.xlsx")[0]) == 9
    with pytest.raises(InputError, match="'rate' is none of 'rates', 'empty', 'payments'"):
        read(content, 'input.sheet = "rate"', "a.xlsx")


@pytest.mark.parametrize(("fields", "text"), [([], b"{}"), ([{"name": "x", "type": "null"}], b'{"x":null}')])
def test_avro_records_that_take_no_bytes_are_read(read, fields, text):
    fastavro.writer(content := io.BytesIO(), {"type": "record", "name": "R", "fields": fields}, [{}] * 3)
    assert read(content.getvalue(), name="a.avro")[0] == [text] * 3


PROSE = """A quiet night

The shop had closed early, and nobody came to the door.
By ten the rain had stopped.
She counted the till twice, found it short, and counted it again.
Nothing was missing after all, or so she told the owner.
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("@article{doe,\n  title={Tills},\n}\n", "references"),
        ('<div class="a">\n<p>one, two</p>\n</div>', "HTML"),
        ("<payments>\n<payment>1,2</payment>\n</payments>", "XML"),
        (PROSE, "running text"),
        ("Draft 2, May\n" + PROSE.replace(",", "") * 3, "running text"),
        (PROSE.replace(",", "").partition("\n")[2], "running text"),
        ("name: shop\nfields:\n  - amount\n", "running text"),
        ("2026-01-05 09:28 INFO started\n2026-01-05 09:29 WARN slow, retrying\n", "running text"),
    ],
)
def test_what_is_no_table_is_named(read, text, kind, encoding):
    with pytest.raises(InputError, match=f"{kind}.*no table|{kind} or HTML"):
        read(text.encode(encoding), name="export.txt")


@pytest.mark.parametrize(
    "text",
    [
        'Review\n"Good, and cheap too."\nIt never came at all.\n',
        "From,To,Subject\nann,bo,Hi\nbo,ann,Re: Hi\n",
        "From 1 Jan to 5 Feb\nAccount: 7\nFrom: 1 Jan\nTo: 5 Feb\nid,amount,shop\n1,2,a\n3,4,b\n",
        "<TICKER>,<CLOSE>\nAB,1\nCD,2\n",
        "How did you pay for it?, Would you buy it again?\ncard, yes\ncash, no\n",
    ],
)
def test_a_table_that_resembles_such_text_is_read(read, text):
    assert len(read(text, name="export.txt")[0]) == 2
