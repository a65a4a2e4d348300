import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamcost.errors import InputError
from streamcost.files import source

EVENTS = [{"id": 1, "note": 'é "]}', "card": {"tags": ["a", {}]}}, {"id": 2, "note": "ü\\"}]
ROWS = [{"id": 1, "x": "é"}, {"id": 2, "x": None}]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)
FORMS = {
    "lines": LINES,
    "CR LF": LINES.replace("\n", "\r\n"),
    "CR": LINES.replace("\n", "\r"),
    "blank lines": "\n" + LINES.replace("\n", "\n \n\n"),
    "no last line end": LINES.rstrip(),
    "UTF-8 mark": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "Windows-1252": LINES.encode("cp1252"),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2).encode("utf-16"),
    "array with a last comma": json.dumps(EVENTS)[:-1] + ",]",
    "two arrays": "\n".join(json.dumps([event]) for event in EVENTS),
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
}


@pytest.mark.parametrize("name", ["events.jsonl", "events"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_records(read, form, name):
    assert [json.loads(value) for value in read(FORMS[form], name=name)[0]] == EVENTS


@pytest.mark.parametrize("bad", [b"[]", b"null", b"\xff\xfe", b'{"id": "caf\xe9"}', b'{"id":'])
def test_a_bad_first_line_is_passed_on_like_any_other(read, bad):
    assert read(bad + b"\n" + LINES.encode(), name="events")[0] == [bad, *LINES.encode().splitlines()]


@pytest.mark.parametrize("size", [101, 1_000_000])
def test_a_line_over_the_limit_is_refused_alone(read, size):
    content = f"{LINES}{'x' * 100}\r\n{'y' * size}\n{LINES}{'z' * size}"
    values, _ = read(content, "[limits]\nrecord_bytes = 100", "events.jsonl")
    assert [getattr(value, "reason", None) for value in values] == [None] * 3 + [
        "too_large",
        None,
        None,
        "too_large",
    ]


def test_an_array_that_is_cut_short_says_so(read):
    whole = json.dumps(EVENTS)
    assert "middle of a record" in read(whole[:-5])[0][-1].detail
    assert "cut short" in read(whole[:-1])[1][0]


def test_an_element_without_end_is_not_held(read):
    with pytest.raises(InputError, match=r"limits\.record_bytes"):
        read('[{"note": "' + "x" * 1_000_000, "[limits]\nrecord_bytes = 1000")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"count": 2, "data": ROWS, "next": None},
        {"id": "export-7", "result": {"errors": [], "payments": ROWS}},
        {"schema": {"fields": [{"name": "id"}, {"name": "x"}, {"name": "index"}]}, "data": ROWS},
        {"columns": ["id", "x"], "rows": [[1, "é"], [2, None]]},
        {"id": [1, 2], "x": ["é", None]},
        {"id": {"0": 1, "1": 2}, "x": {"0": "é", "1": None}},
    ],
)
def test_the_records_inside_one_object_are_read(read, document, indent):
    values, _ = read(json.dumps(document, indent=indent), name="answer.json")
    assert list(map(json.loads, values)) == ROWS


def test_one_order_with_its_items_stays_one_record(read):
    order = {"id": 1, "label": 0, "items": [{"id": "a"}, {"id": "b"}]}
    assert list(map(json.loads, read(json.dumps(order), name="order.json")[0])) == [order]


VALUES = st.recursive(
    st.none() | st.integers() | st.text('{}[]",\\ é', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('"}', max_size=2), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(values=st.lists(VALUES, max_size=5), chunk=st.integers(1, 9))
def test_an_array_is_split_alike_wherever_its_chunks_end(read, monkeypatch, values, chunk):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk)
    content = json.dumps([{}, *values], ensure_ascii=False)
    assert [json.loads(value) for value in read(content)[0]] == [{}, *values]
