"""Rows say what they hold, so a release with another field or one more vote reads those of this one."""

import numpy as np
import pytest

from streamcost.engine.labels.scored import SCORED
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.events.features import Features
from streamcost.model import lessons
from streamcost.model.lessons import LESSON, Lessons
from streamcost.model.rows import dtype_of, format_of
from streamcost.state import row_formats
from streamcost.state.store import Checkpoint, Store


def grown(dtype):
    fields = [(name, kind, width + (name == "votes")) for name, kind, width in format_of(dtype)]
    return dtype_of([("later", "|u1", 1), *fields])


def test_waiting_events(tmp_path, monkeypatch):
    scored = np.zeros(1, SCORED)
    scored["votes"], scored["cohort"] = [1, 2, 3, 4, 5], 5
    with Store.open(tmp_path) as store:
        store.waiting.add(WaitingEvents.decode([(0, "a", 0.0, scored.tobytes() + b"features")]))
        store.save(Checkpoint({}, {}))
    monkeypatch.setattr(row_formats, "SCORED", later := grown(SCORED))
    monkeypatch.setattr("streamcost.engine.labels.scored.SCORED", later)
    with Store.open(tmp_path) as store:
        [body] = store.waiting.get(["a"]).bodies
    [row] = np.frombuffer(body, later, 1)
    assert row["votes"].tolist() == pytest.approx([1, 2, 3, 4, 5, np.nan], nan_ok=True)
    assert (row["later"], row["cohort"], body[later.itemsize :]) == (0, 5, b"features")


def test_lessons(monkeypatch):
    rows = np.zeros(2, LESSON)
    rows["votes"], rows["began"] = [1, 2, 3, 4, 5], [7, 8]
    stored = Lessons(rows, Features.empty(2)).to_bytes()
    monkeypatch.setattr(lessons, "LESSON", grown(LESSON))
    monkeypatch.setattr(lessons, "_ROW_FORMAT", format_of(grown(LESSON)))
    read = Lessons.from_bytes(stored).rows
    assert read["votes"][1].tolist() == pytest.approx([1, 2, 3, 4, 5, np.nan], nan_ok=True)
    assert read["began"].tolist() == [7, 8]


@pytest.mark.parametrize("kind", ["O", "U8", "nonsense"])
def test_a_format_can_name_only_numbers(kind):
    with pytest.raises(ValueError, match=r"numbers|not understood"):
        dtype_of([("id", kind, 1)])
