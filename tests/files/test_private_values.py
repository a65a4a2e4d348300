"""A reader's notes and errors never quote a field of event.private."""

import pytest

from streamcost.errors import InputError

NUMBERS = "".join(f"{n},{n}.5\n" for n in range(5))


@pytest.mark.parametrize(
    ("content", "secret"),
    [
        (f"id,x\n{NUMBERS}9,Smith\n", "Smith"),
        ("id,x\n1,12 Elm\n2,14 Elm\n3,none such\n", "Elm"),
        (f'id,x\n{NUMBERS}9,"77,25"\n', "77,25"),
        ("id;x\n1;7,777\n", "7,777"),
        ("id,x,y\n1,5,a\nTotal,4321,\n", "4321"),
        (f"id,x\n,Smith\n{NUMBERS}", "Smith"),
        ("id,time\n1,03/04/2026\n", "03/04"),
        ("id,time\n1,46115\n", "46115"),
        ('[{"x": "Smith' + " " * 500, "Smith"),
    ],
    ids=["text", "unit", "marks", "ambiguous number", "total", "units", "ambiguous date", "days", "JSON"],
)
def test_what_is_told_leaves_out_the_value(read, content, secret):
    def told(config):
        try:
            return " ".join(read(content, f"limits.record_bytes = 100\n{config}")[1])
        except InputError as error:
            return str(error)

    assert secret in told("event.private = []")
    hidden = told('event.private = ["X", "time"]')
    assert (secret in hidden, "(private)" in hidden) == (False, True)
