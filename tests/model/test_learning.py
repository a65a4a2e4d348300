"""What the model must be able to learn, on generated streams."""

import math
import random
import subprocess
import sys

import numpy as np
import pytest

from streamcost.errors import ConfigError
from streamcost.events.features import key_of
from streamcost.model.voters import window
from tests.support.streams import PAYMENT_COSTS, QuickDriver, payments, quick_run, savings

pytestmark = pytest.mark.slow

EVEN = "[costs]\nfalse_negative = 1\nfalse_positive = 1\n"


def accuracy(events, predictions):
    pairs = list(zip(events, predictions, strict=True))[len(events) // 2 :]
    return np.mean([prediction.flag == event["label"] for event, prediction in pairs])


@pytest.mark.parametrize("voter", ["costing", "bmpm", "linear", "trees"])
def test_each_voter_saves_money_alone(voter):
    events = payments(1_500)  # The true probabilities would save 0.67.
    assert (
        savings(events, quick_run(events, PAYMENT_COSTS + f'[model]\nvoters = ["{voter}"]').predictions)
        > 0.55
    )


@pytest.mark.parametrize("texts", [("cheap pills", "see you at noon"), ("a dog", "a saw")])
def test_the_first_two_texts_make_no_voter_sure(texts):
    events = [{"text": text, "label": label} for text, label in zip(texts, (1, 0), strict=True)]
    config = EVEN + '[event]\ntext = ["text"]\n[model]\nvoters = ["bmpm"]'
    predictions = quick_run(events + [{"text": texts[0]}] * 5, config).predictions
    assert 0.5 < predictions[-1].probability < 0.99


@pytest.mark.parametrize(("field", "values", "bad_every"), [("terminal", 400, 5), ("seller", 300, 3)])
def test_labels_of_events_from_before_the_first_model_teach_their_categories(field, values, bad_every):
    """Each value is too rare for a token of its own, so only its statistics can tell."""
    rng = random.Random(0)
    numbers = [rng.randrange(values) for _ in range(3_300)]
    events = [{"id": index, field: f"v{number}"} for index, number in enumerate(numbers)]
    are_bad = [number % bad_every == 0 for number in numbers]
    labels = [{"id": index, "label": int(is_bad)} for index, is_bad in enumerate(are_bad[:3_000])]
    predictions = quick_run([*events[:3_000], *labels, *events[3_000:]], EVEN).predictions
    assert np.mean([p.flag == is_bad for p, is_bad in zip(predictions, are_bad, strict=True)][3_000:]) > 0.95


def test_learning_from_a_share_takes_fewer_lessons_and_stays_calibrated_and_the_ledger_whole():
    events = payments(10_000)
    thin = quick_run(events, PAYMENT_COSTS + "[model]\nlearn_from = 0.2")
    positives = sum(event["label"] for event in events)
    assert thin.status.lessons[1] == pytest.approx(0.2 * positives, rel=0.15)
    assert thin.status.ours.true_positives + thin.status.ours.false_negatives == positives
    assert sum(p.probability for p in thin.predictions) == pytest.approx(positives, rel=0.15)
    assert savings(events, thin.predictions) > 0.6


def test_the_core_voters_do_not_load_lightgbm():
    program = (
        "import sys; from tests.support.streams import *; "
        'run(payments(100), PAYMENT_COSTS + \'[model]\\nvoters = ["costing", "bmpm"]\'); '
        "print([name for name in ('river', 'lightgbm', 'cvxpy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "['river']"


@pytest.mark.parametrize(
    "costing",
    [
        'learner = "logistic"\nparameters.l2 = 0.001',
        'learner = "logistic"\nparameters.optimizer = { class = "optim.Adam", lr = 0.02 }',
        'learner = "hoeffding_tree"\nparameters.grace_period = 20',
        'learner = "naive_bayes"',
        'learner = "naive_bayes.MultinomialNB"',
        'learner = "forest.ARFClassifier"\nparameters = { n_models = 3, grace_period = 10 }\nmembers = 2',
    ],
)
def test_any_river_learner_learns_and_survives_a_restart(costing, tmp_path):
    config = PAYMENT_COSTS + '[model]\nvoters = ["costing"]\n[decision]\nreasons = 0\n[costing]\n' + costing
    events = payments(1_000)
    with QuickDriver(config, tmp_path) as driver:
        driver.send(events[:600])
        driver.restart()
        driver.send(events[600:])
    assert savings(events, driver.predictions) > 0.4
    assert driver.predictions == quick_run(events, config).predictions


@pytest.mark.parametrize(
    ("costing", "message"),
    [
        ('learner = "tree.Nope"', "tree.Nope"),
        ('learner = "linear_model.LinearRegression"', "not a classifier"),
        ("parameters.depth = 3", "depth"),
        ('parameters.l2 = "much"', "costing.parameters"),
    ],
)
def test_a_learner_that_cannot_work_is_a_config_error(costing, message):
    with pytest.raises(ConfigError, match=message):
        QuickDriver(PAYMENT_COSTS + "[costing]\n" + costing)


def test_members_retire_and_are_replaced(monkeypatch):
    monkeypatch.setattr("streamcost.model.voters.costing.LIFETIME", 60)
    events = payments(2_500)
    driver = quick_run(events, PAYMENT_COSTS + '[model]\nvoters = ["costing"]')
    ages = driver.status.costing.member_ages
    assert ages == sorted(ages, reverse=True)
    assert len(ages) == driver.config.costing.members
    assert ages[0] < 0.6 * driver.status.costing.accepted
    assert savings(events, driver.predictions) > 0.55


def test_both_bmpm_solvers_decide_alike():
    config = PAYMENT_COSTS + '[decision]\npolicy = "bmpm"\n[model]\nvoters = ["bmpm"]\n[bmpm]\nbeta0 = 0.7\n'
    eigen, cone = (quick_run(payments(400), config + f'solver = "{solver}"') for solver in ("eigen", "socp"))
    assert eigen.status.bmpm.beta == pytest.approx(0.7)
    assert cone.status.bmpm.alpha == pytest.approx(eigen.status.bmpm.alpha, abs=1e-4)
    assert sum(a.flag != b.flag for a, b in zip(eigen.predictions, cone.predictions, strict=True)) <= 1


def test_a_beta0_out_of_reach_gives_what_can_be_had():
    status = quick_run(payments(500), PAYMENT_COSTS + "[bmpm]\nbeta0 = 0.9999").status
    assert status.bmpm.failures > 0
    assert 0.5 < status.bmpm.beta < 0.99


def test_singular_covariances_and_equal_means_do_not_stop_the_stream():
    twins = [event | {"twin": event["risk"], "constant": 1} for event in payments(500)]
    assert quick_run(twins).status.bmpm.alpha > 0.3
    status = quick_run([{"amount": 50, "label": index % 2} for index in range(100)]).status
    assert (status.events, status.bmpm.alpha) == (100, 0)
    assert status.bmpm.failures > 0


def test_probabilities_mean_what_they_say():
    events = payments(12_000, shift=1.5)
    chances = np.array([prediction.probability for prediction in quick_run(events).predictions])[2_000:]
    labels = np.array([event["label"] for event in events])[2_000:]
    for low, high in ((0, 0.05), (0.05, 0.2), (0.2, 0.5), (0.5, 1)):
        among = (low < chances) & (chances <= high)
        assert labels[among].mean() == pytest.approx(chances[among].mean(), rel=0.15, abs=0.005)


def test_a_category_with_many_values_helps_and_an_id_does_no_harm():
    rng = random.Random(0)
    shops = [rng.randrange(500) for _ in range(8_000)]
    events = [
        {"amount": 60, "shop": f"s{shop}", "label": int(rng.random() < (0.8 if shop % 20 == 0 else 0.01))}
        for shop in shops
    ]
    plain = savings(events, quick_run(events).predictions)
    with_ids = [event | {"session": f"{rng.getrandbits(64):x}z"} for event in events]
    assert plain > 0.6
    assert savings(events, quick_run(with_ids).predictions) > plain - 0.02


@pytest.mark.parametrize(
    ("first", "second", "gap"), [("not", "good", " "), ("不", "好", ""), ("не", "так", " ")]
)
def test_word_order_is_learned_in_any_script(first, second, gap):
    rng = random.Random(0)
    labels = [rng.randrange(2) for _ in range(300)]
    events = [{"text": gap.join([first, second][:: 2 * label - 1]), "label": label} for label in labels]
    assert accuracy(events, quick_run(events, '[event]\ntext = ["text"]\n' + EVEN).predictions) > 0.98


def test_text_and_numbers_work_side_by_side():
    rng, events = random.Random(0), []
    for _ in range(1_000):
        word, size = rng.choice(["urgent", "hello", "thanks"]), rng.choice([1, 2, 3, 50])
        events.append({"body": f"{word} there", "size": size, "label": int(word == "urgent" or size > 9)})
    assert accuracy(events, quick_run(events, '[event]\ntext = ["body"]\n' + EVEN).predictions) > 0.98


def test_with_costs_known_only_later_the_richer_prospects_are_flagged():
    rng, events = random.Random(0), []
    for _ in range(3_000):
        wealth, label = rng.choice([1, 10]), int(rng.random() < 0.2)
        events.append(
            {"wealth": wealth, "label": label, "cost": 2 * wealth * rng.uniform(0.5, 1.5) if label else 1.5}
        )
    pairs = list(zip(events, quick_run(events, '[costs]\nimportance = "cost"').predictions, strict=True))[
        1_000:
    ]
    assert np.mean([prediction.flag == (event["wealth"] == 10) for event, prediction in pairs]) > 0.95


def test_drift_is_noticed_and_adapting_pays():
    events = payments(8_000) + payments(2_000, seed=1, shift=-2.5, start=8_000)
    adapting, rigid = (
        quick_run(events, PAYMENT_COSTS + f"[model]\nadapt_to_drift = {on}") for on in ("true", "false")
    )
    after = [savings(events[8_000:], driver.predictions[8_000:]) for driver in (adapting, rigid)]
    assert adapting.status.drifts >= 1
    assert after[0] > max(0.6, after[1] + 0.05)
    assert quick_run(events[:8_000]).status.drifts == 0


def test_harder_events_every_morning_are_no_drift():
    generator, events = random.Random(0), []
    for number in range(6_000):
        risk = generator.gauss(0 if number % 1_000 < 500 else -4, 0.5)
        events.append(
            {"risk": risk, "amount": 20, "label": int(generator.random() < 1 / (1 + math.exp(-risk)))}
        )
    assert quick_run(events).status.drifts == 0


def test_a_number_that_only_grows_does_not_tell_the_classes_apart_for_the_trees(monkeypatch):
    monkeypatch.setattr(window, "WINDOW", 300)
    events = [event | {"serial": number} for number, event in enumerate(payments(6_000))]
    with QuickDriver(PAYMENT_COSTS + '[model]\nvoters = ["trees"]') as driver:
        driver.send(events)
        negatives, positives = driver.engine.task.training.runner.trainer.model.voters[
            "trees"
        ].window.sample()
    serial = 1 + int(
        driver.engine.task.training.runner.trainer.model.encoder.columns.find(np.array([key_of("serial")]))[0]
    )
    means = [np.average(rows[:, serial], weights=rows[:, 0]) for rows in (negatives, positives)]
    assert means[0] == pytest.approx(means[1], rel=0.05)
    assert positives[:, 0].sum() / negatives[:, 0].sum() == pytest.approx(1 / 9, rel=0.2)


def test_a_telling_blank_is_learned_without_the_trees():
    generator = random.Random(0)
    events = [
        {"income": None if label else generator.gauss(0, 1), "amount": 20, "label": label}
        for label in (int(generator.random() < 0.2) for _ in range(600))
    ]
    assert (
        savings(events, quick_run(events, PAYMENT_COSTS + '[model]\nvoters = ["linear"]').predictions) > 0.7
    )


def test_a_mistake_on_a_text_is_learned_before_its_near_copies_come():
    generator = random.Random(0)
    words = [f"{a}{b}" for a in "bcdfghjklm" for b in ("ar", "en", "ix", "on", "ut")]
    events = [
        {"text": " ".join(generator.sample(words, 8) + ["prize"] * label), "label": label}
        for label in (int(generator.random() < 0.3) for _ in range(1_500))
    ]
    events += [{"text": "an unheard of campaign", "label": 1}] * 4
    config = '[event]\ntext = ["text"]\n[costs]\nfalse_negative = 1\nfalse_positive = 1'
    first, second, *_ = quick_run(events, config).predictions[-4:]
    assert second.model_version > first.model_version
    assert second.probability > first.probability


def test_one_positive_in_five_thousand():
    events = [e | {"amount": e["amount"] * 10} for e in payments(100_000, rate=1 / 5_000, shift=5)]
    driver = quick_run(events)
    assert savings(events, driver.predictions) > 0.6
    assert sum(driver.status.lessons) < 15_000


def test_positives_as_the_cheap_class():
    events = payments(4_000, rate=0.3, shift=3)
    ours = quick_run(events, "[costs]\nfalse_negative = 1\nfalse_positive = 50").status.ours
    assert ours.savings > 0.15
    assert ours.precision > 0.98


def test_six_hundred_events_are_enough():
    streams = [payments(600, seed) for seed in range(3)]
    assert np.mean([savings(events, quick_run(events).predictions) for events in streams]) > 0.65
