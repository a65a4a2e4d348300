import json
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from streamcost.config import parse_config
from streamcost.errors import InputError
from streamcost.files.follow import FollowedFile


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.fixture
def follow(path):
    config = parse_config("[limits]\nrecord_bytes = 100")
    with ExitStack() as stack:

        def follow(previous=None, path=path):
            position = previous and json.loads(json.dumps(previous.position()))
            return stack.enter_context(closing(FollowedFile(path, config, position)))

        yield follow


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def drain(file):
    return [(record.offset, record.value) for _ in range(6) for record in file.poll(0)]


def test_a_line_is_given_only_once_it_is_whole(path, follow):
    file = follow()
    assert drain(file) == []
    append(path, b"\xef\xbb\xbfone\r\n\ntw")
    assert drain(file) == [(0, b"one")]
    append(path, b"o\n")
    assert drain(file) == [(1, b"two")]


def test_a_restart_goes_on_in_the_middle_of_a_line(path, follow):
    append(path, b"\xef\xbb\xbfone\ntw")
    drain(first := follow())
    append(path, b"o\n")
    assert drain(follow(first)) == [(1, b"two")]


def test_a_restart_inside_the_first_line_after_a_mark(path, follow):
    append(path, b"\xef\xbb\xbfon")
    drain(first := follow())
    append(path, b"e\n")
    assert drain(follow(first)) == [(0, b"one")]


@pytest.mark.parametrize("restart", [False, True])
def test_rotation_loses_nothing(path, follow, restart):
    append(path, b"one\n")
    drain(file := follow())
    append(path.rename(path.with_name("events.jsonl.1")), b"two\nthree")
    append(path, b"four\n")
    assert drain(follow(file) if restart else file) == [(1, b"two"), (2, b"three"), (3, b"four")]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("content", [b"a", b"longer than before"])
def test_a_rewritten_file_is_read_from_its_start_with_a_warning(path, follow, caplog, content, restart):
    append(path, b"one\n")
    drain(file := follow())
    path.write_bytes(content + b"\n")
    assert drain(follow(file) if restart else file) == [(1, content)]
    assert "from its start" in caplog.text


def test_a_file_that_is_copied_and_then_cut_loses_nothing(path, follow):
    append(path, b"one\ntw")
    drain(file := follow())
    append(path, b"o\n")
    path.with_name("events.jsonl.1").write_bytes(path.read_bytes())
    path.write_bytes(b"three\n")
    assert drain(file) == [(1, b"two"), (2, b"three")]


def test_a_long_line_is_refused_alone(path, follow):
    append(path, b"x" * 600_000 + b"\nnext\n")
    (_, long), following = drain(follow())
    assert (long.reason, following) == ("too_large", (1, b"next"))


def test_standard_input_ends(follow, monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        file = follow(path=Path("-"))
        os.write(writing, b"one\ntwo")
        assert (drain(file), file.ended) == ([(0, b"one")], False)
        os.close(writing)
        assert (drain(file), file.ended) == ([(1, b"two")], True)


def test_utf16_is_refused_and_not_read_as_rubbish(path, follow):
    path.write_text('{"id": 1}\n', "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        follow().poll(0)


def test_a_folder_that_does_not_exist_is_refused(tmp_path, follow):
    with pytest.raises(InputError, match="no such folder"):
        follow(path=tmp_path / "misspelt" / "events.jsonl")
