import bz2
import codecs
import csv
import gzip
import io
import lzma
import zipfile

import pytest

from streamcost.config.names import canonical
from streamcost.errors import InputError
from streamcost.events.records import Unreadable

CLEAN = "id,amount,city,label\na,1200.5,Zürich,0\nb,-12.25,,1\nc,7,Besançon,\n"
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = [
    {"id": "a", "amount": 1200.5, "city": "Zürich", "label": 0},
    {"id": "b", "amount": -12.25, "city": None, "label": 1},
    {"id": "c", "amount": 7, "city": "Besançon", "label": None},
]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def each_line(template):
    return "".join(template.format(line) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=:\n" + CLEAN.replace(",", ":"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "all quoted": each_line('"{}"').replace(",", '","'),
    "trailing separator": each_line("{},"),
    "trailing separator in rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "unnamed index": "," + HEADER + "\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "CR LF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 unmarked": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian unmarked": CLEAN.encode("utf-16-be"),
    "UTF-32 big-endian": codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title": "Payments, March\n\n" + CLEAN,
    "padded title": "Payments,,,\n,,,\n" + CLEAN,
    "export details": "# Exported: 2026-03-01\nLabel,all\n" + CLEAN,
    "group names": "Payment,,Place,Outcome\n" + CLEAN,
    "units": f"{HEADER}\n,EUR,,\n{BODY}",
    "total": CLEAN + "Total,1195.25,,1\n",
    "row count": CLEAN + "(3 rows)\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\nb", "\n\n  \n,,,\nb") + ",,,\n\n",
    "repeated header": CLEAN.replace("\nb", f"\n\ufeff{HEADER}\nb"),
    "header case and spaces": f"ID , Amount,CITY ,Label\n{BODY}",
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"export.csv": CLEAN, "__MACOSX/._export.csv": "junk"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_records(read, form):
    values, _ = read(FORMS[form])
    assert [{canonical(name): value for name, value in row.items()} for row in values] == EXPECTED


@pytest.mark.parametrize(
    ("form", "words"),
    [("Windows-1252", "input.encoding"), ("title", "line 3"), ("total", "1195.25"), ("units", "EUR")],
)
def test_a_guess_or_a_skip_is_told(read, form, words):
    (note,) = read(FORMS[form])[1]
    assert words in note


def test_a_clean_file_needs_no_notes(read):
    assert read(CLEAN)[1] == []


@pytest.mark.parametrize("content", ["", "\n \n", HEADER, codecs.BOM_UTF16_LE])
def test_a_file_without_rows_has_no_records(read, content):
    assert read(content)[0] == []


def test_a_header_is_found_without_any_known_name(read):
    assert read("Report\nA;B;C\nx;1,5;y\nz;2,5;w\n")[0][0] == {"A": "x", "B": 1.5, "C": "y"}


def test_one_column_is_not_split(read):
    assert read("note\nyes; no\nplain\nmore\n")[0][0] == {"note": "yes; no"}


@pytest.mark.parametrize("separator", ";\t|")
def test_commas_in_every_row_do_not_outvote_the_separator(read, separator):
    content = "payer;payee\n" + "Doe, J;O'Neil, K\n" * 30
    assert read(content.replace(";", separator))[0] == [{"payer": "Doe, J", "payee": "O'Neil, K"}] * 30


def test_escaped_quotes_do_not_hide_the_separator(read):
    values, _ = read('id;note\n1;"say \\"hi\\"\nand\nthen\ngo\nback\nhome"\n')
    assert values == [{"id": "1", "note": 'say "hi"\nand\nthen\ngo\nback\nhome'}]


def test_a_long_quoted_cell_is_read_and_the_csv_modules_limit_is_left_alone(read):
    limit = csv.field_size_limit()
    note = "a, b\n" * 100_000 + "c"
    assert len(note) > limit
    assert read(f'id,note\n1,"{note}"\n')[0] == [{"id": "1", "note": note}]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("city", ["ÅÄÖ", "São", "€", "¿Qué?", "x 12,50€"])
def test_a_short_western_file_is_not_misread(read, encoding, city):
    assert read(f"id;city\n1;{city}\n".encode(encoding))[0] == [{"id": "1", "city": city}]


@pytest.mark.parametrize("start", ["", "x"])
def test_utf16_is_recognised_wherever_its_surrogate_pairs_fall(read, start):
    note = start + "😀" * 500
    assert read(f"id,note\n1,{note}\n".encode("utf-16"))[0] == [{"id": "1", "note": note}]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_wide_file_cut_inside_a_character_loses_only_its_last_row(read, encoding):
    good, bad = read("id,city\n1,Bern\n2,Genf".encode(encoding)[:-1])[0]
    assert (good, bad.reason) == ({"id": "1", "city": "Bern"}, "bad_encoding")


def test_padding_with_zeros_is_not_taken_for_utf16(read):
    assert read("id,city\n1,Bern" + "\0" * 101)[0] == [{"id": "1", "city": "Bern"}]


def test_a_byte_order_mark_overrides_the_stated_encoding(read):
    for encoding in ("utf-8-sig", "utf-16"):
        assert read(CLEAN.encode(encoding), 'input.encoding = "cp1251"')[0] == EXPECTED


def test_stated_settings_win(read):
    config = '[input]\nencoding = "cp1251"\nseparator = "~"\nheader_line = 2'
    assert read("id,label\nid~город\n1~Москва\n".encode("cp1251"), config)[0] == [
        {"id": "1", "город": "Москва"}
    ]


def test_an_unknown_encoding_is_not_taken_for_western(read):
    (row,), _ = read("id,city\n1,Москва\n".encode("cp1251"))
    assert (row.reason, "input.encoding" in row.detail) == ("bad_encoding", True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_accents_may_first_appear_late_and_fall_on_any_boundary(read, encoding):
    content = "id,city\n" + "1,Paris and its surroundings\n" * 40_000 + "2,Bé€é\n" * 80_000
    assert {row["city"] for row in read(content.encode(encoding))[0]} == {
        "Paris and its surroundings",
        "Bé€é",
    }


def test_ids_categories_and_text_stay_as_written(read):
    config = '[event]\ncategories = ["zip"]\ntext = ["note"]'
    content = "id,zip,note\n12345678901234567890,1.10,12\n007,NA,1e5\n"
    assert [list(row.values()) for row in read(content, config)[0]] == [
        ["12345678901234567890", "1.10", "12"],
        ["007", "NA", "1e5"],
    ]


@pytest.mark.parametrize("quote", ['""', '\\"'])
def test_quoted_text_keeps_its_separators_lines_and_quotes(read, quote):
    values, _ = read(f'id,note\n1,"a, b\n\nsaid {quote}hi{quote}, and left"\n2,5" nail\n')
    assert [row["note"] for row in values] == ['a, b\n\nsaid "hi", and left', '5" nail']


def test_escaped_quotes_leave_other_backslashes_alone(read):
    (row,), _ = read('note,label\n"a \\"b\\", C:\\\\tmp",\\N\n')
    assert row == {"note": 'a "b", C:\\tmp', "label": "\\N"}


def test_a_backslash_before_the_closing_quote_is_no_escape(read):
    assert [row["path"] for row in read('id,path\n1,"C:\\tmp\\"\n2,"D:\\"\n')[0]] == ["C:\\tmp\\", "D:\\"]


@pytest.mark.parametrize("later", ["plain", '"two\nlines"'])
def test_a_stray_quote_costs_only_its_row(read, later):
    values, _ = read(f'id,note,amount\n1,"open,5\n2,fine,6\n3,{later},7\n4,fine,8\n')
    assert values[0].reason == "bad_row"
    assert [row["amount"] for row in values[1:]] == [6, 7, 8]


@pytest.mark.parametrize("row", ["d,1,200.5,Bern,0", "d,12"])
def test_a_row_of_the_wrong_width_is_never_guessed_at(read, row):
    *good, bad = read(f"{CLEAN}{row}\n")[0]
    assert good == EXPECTED
    assert bad == Unreadable("bad_row", f"the row has {row.count(',') + 1} cells, but the header has 4", row)


def test_a_merchant_named_total_is_no_total(read):
    assert len(read("merchant,amount,label\nTotal,5,\nShell,6,0\nTotal,7,0\n")[0]) == 3


def test_a_long_row_is_refused_and_the_rest_is_read(read):
    values, _ = read(CLEAN.replace("Zürich", "x" * 600_000), "[limits]\nrecord_bytes = 1000")
    assert (values[0].reason, len(values[0].text)) == ("too_large", 1_000)
    assert values[1:] == EXPECTED[1:]


def test_a_name_that_comes_twice_keeps_both_columns(read):
    assert read("id,name,Name\n1,a,b\n")[0] == [{"id": "1", "name": "a", "Name 3": "b"}]


@pytest.mark.parametrize(
    ("content", "config", "message"),
    [
        ("1,2.5,FR,0\n2,3.5,DE,1\n", "", "line 1 holds values.*input.header_line"),
        ("id,label,Label\n1,0,1\n", "", "two columns are named 'Label'"),
        (CLEAN, "[limits]\nfields = 3", "limits.fields"),
        (CLEAN, "[input]\nseparator = '\"'", "input.separator"),
        (CLEAN, "[input]\nheader_line = 9", "input.header_line"),
        ("номер,сумма\n1,2\n".encode("cp1251"), "", "input.encoding"),
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "", "save the sheet as CSV"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "", "save the sheet as CSV"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "", "archive of 2 files"),
        (gzip.compress(CLEAN.encode())[:-12], "", "cut short"),
        (b"Obj\x01\x04\x14avro.codec", "", "Avro"),
        (b"\x7fELF\x02\x01\x01\0\0", "", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_gets_a_message(read, content, config, message):
    with pytest.raises(InputError, match=message):
        read(content, config)


@pytest.mark.parametrize(
    "rows",
    [
        [("ham", '"see you', "a"), ("spam", "win", "b"), ("ham", 'at noon"', "c")],
        [("ham", "a", '"see you'), ("spam", "b", "win"), ("ham", "c", 'at noon"')],
        [("ham", '"never closed', "a"), ("spam", "win", "b")],
        [("ham", '"open', "a"), ("ham", '"open again', "b"), ("spam", '5" nail', "c")],
        [("ham", '"one cell', 'and the next"'), ("spam", "win", "b")],
    ],
)
def test_stray_quotes_between_tabs_lose_no_row(read, rows):
    values, _ = read("".join("\t".join(row) + "\n" for row in [("label", "x", "y"), *rows]))
    assert [tuple(row.values()) for row in values] == rows


def test_quotes_between_tabs_still_hold_lines_and_tabs(read):
    values, _ = read('label\tnote\nham\t"two\nlines"\nspam\t"a\tb"\n')
    assert [row["note"] for row in values] == ["two\nlines", "a\tb"]


def test_quotes_that_join_whole_rows_between_commas_are_told(read):
    values, (note,) = read('label,note\nham,"see you\nspam,win\nham,at noon"\n')
    assert (len(values), "stray quote" in note) == (1, True)


@pytest.mark.parametrize(
    "content",
    [
        "ham\tsee you at the station\nspam\twin a big cash prize now\nham\tcall me when you land\n",
        "Call me.,ham\nWin a big cash prize now,spam\nSee you at the station,ham\n",
        "t1,2026-01-05 09:28,FR,visa,ok\nt2,2026-01-05 10:15,DE,visa,fraud\n",
        "pay-17\npay-204\n",
    ],
)
def test_a_file_without_a_header_is_told_so(read, content):
    with pytest.raises(InputError, match="seems to be no header"):
        read(content)


@pytest.mark.parametrize("header", ["text,spam", "What did the message say,verdict", "message text,spam"])
def test_a_name_may_look_like_a_value_of_its_column(read, header):
    assert len(read(f"{header}\nwin a big cash prize,spam\nsee you at the station,ham\n")[0]) == 2


@pytest.mark.parametrize(
    "config",
    [
        'fields.key = "x"\nevent.id = "key"',
        'fields.amount = "decimal(x, 2)"',
        'event.time = ["day", "x"]',
        'labels = {silence = "drop", sources = [{topic = "t", where = "day > 0", id = "x"}]}',
    ],
    ids=["renamed to the id", "base64", "part of a time", "id of labels among the events"],
)
def test_a_field_that_is_no_number_to_the_config_stays_as_written(read, config):
    assert read("day,x\n1,1e10\n", config)[0][0]["x"] == "1e10"
