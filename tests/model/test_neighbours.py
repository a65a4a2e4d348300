"""Events that come as near copies of each other."""

import numpy as np
import pytest

from streamcost import Stream

SETTINGS = {"costs": {"false_negative": 3, "false_positive": 1}, "decision": {"reasons": 0}}


def applications(count, applicants, fields, seed):
    """Each applicant comes again and again, with small changes and one field made up anew."""
    generator = np.random.default_rng(seed)
    usual, is_bad = generator.normal(size=(applicants, fields)), generator.random(applicants) < 0.25
    who = generator.integers(applicants, size=count)
    values = usual[who] + generator.normal(0, 0.05, (count, fields))
    values[np.arange(count), generator.integers(fields, size=count)] = generator.normal(size=count)
    return [
        {f"x{column}": value for column, value in enumerate(row)} | {"id": number, "label": int(label)}
        for number, (row, label) in enumerate(zip(np.exp(values).tolist(), is_bad[who], strict=True))
    ]


@pytest.mark.parametrize(("applicants", "fields", "seed"), [(400, 8, 0), (500, 20, 1)])
def test_a_near_copy_of_a_labelled_event_is_recognised(applicants, fields, seed):
    events = applications(3_000, applicants, fields, seed)
    with Stream(SETTINGS) as stream:
        pairs = list(zip(events, stream.process(events), strict=True))[2_000:]
    assert np.mean([event["label"] == prediction["flag"] for event, prediction in pairs]) > 0.93


def test_polls_and_a_restart_change_no_prediction(tmp_path):
    events, cut = applications(1_500, 200, 8, seed=2), []
    with Stream(SETTINGS) as stream:
        whole = stream.process(events)
    for part in (events[:1_203], events[1_203:1_204], events[1_204:]):
        with Stream(SETTINGS, tmp_path) as stream:
            cut += stream.process(part)
    assert cut == whole
    assert (
        np.mean([e["label"] == p["flag"] for e, p in zip(events[1_200:], whole[1_200:], strict=True)]) > 0.93
    )
