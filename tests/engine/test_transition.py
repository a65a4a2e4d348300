"""The life of a label, as a table: a policy, a story of causes, and what the last cause asks for."""

import dataclasses

import numpy as np
import pytest

from streamcost.engine.labels.policy import LabelPolicy
from streamcost.engine.labels.scored import COHORTS, NO_COHORT, SCORED, STUB, has_report, is_booked
from streamcost.engine.labels.transition import (
    Arrived,
    Due,
    Labelled,
    Undone,
    WaitEnded,
    transition,
)
from streamcost.engine.ledger.coverage import AuditWeights
from streamcost.engine.undo.amendments import Undo
from streamcost.events.batch import NO_LABEL

NO_AUDITS = AuditWeights(np.ones(2))
DROP = LabelPolicy((False, False), False, NO_AUDITS)
NEGATIVE = LabelPolicy((True, True), False, NO_AUDITS)
BACKTEST = NEGATIVE._replace(hides_blocked=True)
COSTS = np.array([[[0.0, 100], [5, 5]]])
REVIEWED, REVIEWED_DROP = (each._replace(report_origins=(7,)) for each in (NEGATIVE, DROP))
SOURCE = np.array([7], np.uint32)


def arrives(label=NO_LABEL, *, unheld=False, cohort=NO_COHORT):
    return Arrived(np.int8([label]), np.zeros(1), SOURCE, COSTS, np.array([unheld]), np.int8([cohort]))


def label(value, at=10.0, *, refused=False, young=False, late=False, queue=NO_COHORT, source=SOURCE):
    """`young` means before any silence is learned, and `late` after the event's cohort has passed it."""
    masks = np.array([refused]), np.array([not young]), np.array([late])
    return Labelled(np.int8([value]), np.array([at]), source, COSTS, np.array([1]), *masks, np.int8([queue]))


def verdict(value, at=8.0, **options):
    return label(value, at, source=SOURCE + 1, **options)


def wait_ends(*, taught=False):
    return WaitEnded(np.array([taught]))


def undo(since, until=np.inf, *, ended=False):
    return Undone(Undo(since=since, until=until), ended)


WAITS = arrives(cohort=3)
TABLE = [
    # Where silence says nothing, a label is booked and learned when it comes.
    (DROP, [arrives()], NO_LABEL, "store"),
    (DROP, [arrives(0)], 0, "store book teach"),
    (DROP, [arrives(1)], 1, "store book teach report"),
    (DROP, [arrives(), label(1)], 1, "store book teach report"),
    (DROP, [arrives(), label(0), label(0)], 0, "store"),
    (DROP, [arrives(), label(0), label(0), label(0)], 0, ""),
    (DROP, [arrives(), label(1), label(0)], 0, "store withdraw book teach retract take_back"),
    (DROP, [arrives(0), label(1)], 1, "store withdraw book teach retract report"),
    (DROP, [arrives(), wait_ends()], NO_LABEL, ""),
    (DROP, [arrives(), label(1), wait_ends()], 1, ""),
    # A label without the outcome that its cost needs reaches only the history, and only once.
    (DROP, [arrives(), label(1, refused=True)], NO_LABEL, "store report"),
    (DROP, [arrives(), label(1, refused=True), label(1)], 1, "store book teach"),
    (DROP, [arrives(0), label(0), label(1, refused=True), label(0)], 0, "store take_back"),
    # Where silence is a 0, a report is learned at once, and everything is booked when the wait ends.
    (NEGATIVE, [arrives(1, unheld=True)], 1, "store book teach report"),
    (NEGATIVE, [arrives(1, cohort=3)], 1, "store teach report"),
    (NEGATIVE, [arrives(0, cohort=3)], 0, "store"),
    (NEGATIVE, [WAITS, label(1)], 1, "store teach report"),
    (NEGATIVE, [WAITS, label(1), Due()], 1, ""),
    (NEGATIVE, [WAITS, label(1), wait_ends()], 1, "book"),
    (NEGATIVE, [WAITS, label(0)], 0, "store"),
    (NEGATIVE, [WAITS, label(0), Due()], 0, "teach"),
    (NEGATIVE, [WAITS, Due()], 0, "teach"),
    (NEGATIVE, [WAITS, Due(), label(1, late=True)], 1, "store teach report"),
    (NEGATIVE, [WAITS, Due(), label(0, late=True)], 0, "store"),
    (NEGATIVE, [WAITS, label(1), label(0, late=True)], 0, "store teach retract take_back"),
    (NEGATIVE, [WAITS, Due(), wait_ends(taught=True)], 0, "book"),
    (NEGATIVE, [WAITS, wait_ends()], 0, "book teach"),
    # Without times there are no cohorts, so learning waits too.
    (NEGATIVE, [arrives(), label(1)], 1, "store report"),
    (NEGATIVE, [arrives(), label(1), wait_ends()], 1, "book teach"),
    # A report that is part of a batch waits for the rest of it.
    (NEGATIVE, [WAITS, label(1, queue=COHORTS)], 1, "store report"),
    (NEGATIVE, [WAITS, label(1, queue=COHORTS), Due()], 1, "store teach"),
    (NEGATIVE, [WAITS, label(1, queue=COHORTS), Due(), Due()], 1, ""),
    (NEGATIVE, [WAITS, label(1, queue=COHORTS), wait_ends(taught=True)], 1, "book teach"),
    (NEGATIVE, [WAITS, label(1, queue=COHORTS), label(0), Due()], 0, "teach"),
    # A verdict is learned at once, whichever it is, and any report outranks it.
    (REVIEWED, [WAITS, verdict(0)], 0, "store teach"),
    (REVIEWED, [WAITS, verdict(0), wait_ends()], 0, "book"),
    (REVIEWED, [WAITS, verdict(0, late=True)], 0, "store"),
    (REVIEWED, [WAITS, verdict(1, queue=COHORTS)], 1, "store teach report"),
    (REVIEWED, [WAITS, verdict(0), label(1)], 1, "store teach retract report"),
    (REVIEWED, [WAITS, verdict(1), verdict(0)], 0, "store teach retract take_back"),
    (REVIEWED, [WAITS, label(1), verdict(0)], 1, "store"),
    (REVIEWED, [WAITS, verdict(1), label(1), verdict(0)], 1, "store"),
    (REVIEWED, [WAITS, label(1), label(0), verdict(1)], 0, "store"),
    (REVIEWED, [WAITS, label(1), verdict(0, 20), undo(5, until=15)], 0, "store take_back"),
    # Until some silence has been learned, a verdict goes with the first cohort.
    (REVIEWED, [WAITS, verdict(0, young=True)], 0, "store"),
    (REVIEWED, [WAITS, verdict(1, young=True)], 1, "store report"),
    (REVIEWED, [WAITS, verdict(1, young=True), Due()], 1, "teach"),
    (REVIEWED, [WAITS, verdict(1, young=True), label(1), Due()], 1, "teach"),
    (REVIEWED, [WAITS, verdict(1, young=True), wait_ends()], 1, "book teach"),
    (REVIEWED, [WAITS, verdict(1, young=True), Due(), wait_ends(taught=True)], 1, "book"),
    (REVIEWED, [WAITS, verdict(0, young=True), label(1, young=True)], 1, "store teach retract report"),
    (REVIEWED, [WAITS, label(1), verdict(1, young=True), Due()], 1, ""),
    (REVIEWED_DROP, [arrives(), verdict(1, young=True)], 1, "store book teach report"),
    # The review of a fraud that it approved costs more, so the event is booked again.
    (REVIEWED_DROP, [arrives(), label(1), verdict(0)], 1, "store withdraw book"),
    (REVIEWED_DROP, [arrives(), label(1), verdict(0, 20), undo(15)], 1, "store withdraw book"),
    (REVIEWED_DROP, [arrives(), verdict(0), label(1), verdict(1, 20)], 1, ""),
    # A verdict that was a dead letter is nothing to fall back on.
    (REVIEWED_DROP, [arrives(), verdict(1, 2, refused=True), label(0), undo(5)], NO_LABEL, "store withdraw"),
    # An undo falls back on the label before, or on silence.
    (DROP, [arrives(), label(1), undo(5)], NO_LABEL, "store withdraw take_back"),
    (DROP, [arrives(), label(1), undo(11)], 1, ""),
    (DROP, [arrives(), label(1), label(0, 20), undo(15)], 1, "store withdraw book report"),
    (DROP, [arrives(), label(1), label(1, 20), undo(15)], 1, "store"),
    (DROP, [arrives(), label(1), label(0, 20), undo(5)], NO_LABEL, "store withdraw"),
    (NEGATIVE, [WAITS, label(1), undo(5)], NO_LABEL, "store take_back"),
    (NEGATIVE, [WAITS, label(0), label(1, 20), undo(15), Due()], 0, "teach"),
    (NEGATIVE, [WAITS, label(1), wait_ends(), undo(5, ended=True)], 0, "store withdraw book take_back"),
]
BLOCKED = [
    (NEGATIVE, [WAITS, Due()], NO_LABEL, ""),
    (NEGATIVE, [WAITS, wait_ends()], 0, "book"),
    (NEGATIVE, [WAITS, label(1)], 1, "store teach report"),
    (BACKTEST, [WAITS, label(1)], 1, "store"),
    (BACKTEST, [WAITS, label(1), wait_ends()], 1, "book"),
    (BACKTEST, [arrives(1, unheld=True)], 1, "store book"),
    (BACKTEST, [WAITS, label(1), label(0)], 0, "store"),
    (DROP, [arrives(), wait_ends()], NO_LABEL, ""),
]
ELSEWHERE, BY_A_BASELINE = {"blocked_elsewhere": True}, {"flags": 0b100}
OTHERS = [
    (ELSEWHERE, NEGATIVE, [WAITS, Due()], NO_LABEL, ""),
    (ELSEWHERE, NEGATIVE, [WAITS, wait_ends()], NO_LABEL, "estimate"),
    (ELSEWHERE, NEGATIVE, [WAITS, label(1), wait_ends()], 1, "book"),
    (ELSEWHERE, REVIEWED, [WAITS, verdict(1)], 1, "store teach report"),
    (ELSEWHERE, REVIEWED, [WAITS, verdict(1), wait_ends()], 1, "estimate"),
    (ELSEWHERE, REVIEWED, [WAITS, verdict(0), label(1), wait_ends()], 1, "book"),
    (BY_A_BASELINE, REVIEWED._replace(blockers=0b100), [WAITS, verdict(0), wait_ends()], 0, "estimate"),
    ({"flags": 1}, REVIEWED._replace(blockers=1), [WAITS, verdict(1), wait_ends()], 1, "book"),
    (BY_A_BASELINE, NEGATIVE._replace(blockers=0b100), [WAITS, wait_ends()], NO_LABEL, "estimate"),
    (BY_A_BASELINE, NEGATIVE._replace(suspects=0b100), [WAITS, Due()], NO_LABEL, ""),
    (BY_A_BASELINE, NEGATIVE._replace(suspects=0b100), [WAITS, wait_ends(taught=True)], 0, "book"),
    ({"room": STUB}, NEGATIVE, [WAITS, label(1)], 1, "store report"),
    ({"room": STUB}, NEGATIVE, [WAITS, label(1), wait_ends()], 1, "book"),
]
EFFECTS = ("store", "withdraw", "book", "estimate", "teach", "retract", "report", "take_back")


def play(policy, story, **fields):
    """The transition of each cause in turn. Rows are kept only as far as the join would store them."""
    rows, changes = np.zeros(1, SCORED), []
    for name, value in fields.items():
        rows[name] = value
    for cause in story:
        before = rows.tobytes()
        changes.append(change := transition(rows, cause, policy))
        assert rows.tobytes() == before
        if change.store[0] or isinstance(cause, WaitEnded):
            rows = change.rows
    return rows, changes


@pytest.mark.parametrize(
    ("fields", "policy", "story", "final_label", "effects"),
    [({}, *row) for row in TABLE] + [({"blocked": True, "flags": 1}, *row) for row in BLOCKED] + OTHERS,
)
def test_the_table(fields, policy, story, final_label, effects):
    rows, changes = play(policy, story, **fields)
    assert " ".join(name for name in EFFECTS if getattr(changes[-1], name)[0]) == effects
    assert changes[-1].rows["label"][0] == final_label

    def net(adds, removes):
        return sum(int(getattr(each, adds)[0]) - int(getattr(each, removes)[0]) for each in changes)

    assert (net("book", "withdraw"), net("report", "take_back")) == (is_booked(rows)[0], has_report(rows)[0])


@pytest.mark.parametrize(("config", "final_label"), [(0, NO_LABEL), (0xABC, 0)], ids=["format 1", "later"])
def test_a_flag_of_the_first_release_is_taken_to_have_blocked_if_flags_block_now(config, final_label):
    rows, _ = play(NEGATIVE._replace(flag_blocks=True), [WAITS, wait_ends()], flags=1, config=config)
    assert rows["label"][0] == final_label


def test_an_audited_event_is_booked_for_those_that_it_stands_for():
    rows, _ = play(DROP, [arrives(), label(1)], audit=True, audit_rate=0.05)
    assert rows["booked_weight"][0] == pytest.approx(20)


def test_only_a_report_that_is_learned_before_it_is_booked_has_its_delay_measured():
    stories = [(NEGATIVE, [WAITS, label(1)]), (NEGATIVE, [WAITS, label(0)]), (DROP, [arrives(0), label(1)])]
    assert [play(*story)[1][-1].is_first_report[0] for story in stories] == [True, False, False]


def test_the_events_of_one_call_do_not_affect_each_other():
    stories = [story for policy, story, _, _ in TABLE if policy is DROP and isinstance(story[-1], Labelled)]
    rows = np.concatenate([play(DROP, story[:-1])[0] for story in stories])
    causes = Labelled(*map(np.concatenate, zip(*(story[-1] for story in stories), strict=True)))
    together, alone = transition(rows, causes, DROP), [play(DROP, story)[1][-1] for story in stories]
    for field in dataclasses.fields(together):
        expected = np.concatenate([getattr(each, field.name) for each in alone])
        assert getattr(together, field.name).tobytes() == expected.tobytes()
