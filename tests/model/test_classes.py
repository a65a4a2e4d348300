"""The model for many classes, and its reasons, on events that the real decoder has read."""

import json
import random

import numpy as np
import pytest

from streamcost.config import parse_config
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.class_reasons import ClassExplainer
from streamcost.events.decoder import Decoder
from streamcost.events.features import key_of, mixed
from streamcost.events.records import Cause, Record
from streamcost.history.history import History
from streamcost.methods.sampling import uniforms
from streamcost.model.classes import census, table
from streamcost.model.classes.model import MATURE_STEP, ClassModel
from streamcost.model.lessons import LESSON, Lessons
from streamcost.state import codec

SETTINGS = 'event.text = ["text"]\n'
CONFIG = parse_config(SETTINGS)
FILLER = [f"filler{letter}{other}" for letter in "abcdefg" for other in "hijklmn"]
KINDS = ("text", "shop", "email", "size", "embedding")


def spelled(number):
    return "".join("bcdfghjklm"[int(digit)] for digit in str(number))


def event_of(kind, rng, telling=KINDS):
    """An event whose `telling` fields show its kind. The others are noise."""

    def shown(field):
        return kind if field in telling else rng.randrange(6)

    vector = [rng.gauss(0, 1) for _ in range(70)]
    vector[shown("embedding") % 70] += 6
    return {
        "text": " ".join([*rng.choices(FILLER, k=4), f"topic{spelled(shown('text'))}"]),
        "shop": f"shop {spelled(shown('shop'))}",
        "email": f"{rng.choice(FILLER)}{spelled(rng.randrange(9999))}@{spelled(shown('email'))}mail.example",
        "size": round(rng.gauss(shown("size"), 0.15), 3),
        "embedding": vector,
    }


def decoded(events, config=CONFIG):
    records = [Record("test", row, json.dumps(event).encode()) for row, event in enumerate(events)]
    return Decoder(config).decode(records)


def stream(count, classes=6, telling=KINDS, seed=0, fields=KINDS):
    rng = random.Random(seed)
    kinds = np.array([rng.randrange(classes) for _ in range(count)])
    events = [event_of(kind, rng, telling) for kind in kinds.tolist()]
    return decoded([{name: event[name] for name in fields} for event in events]), kinds


def lessons_of(features, kinds, weights=1.0):
    rows = np.zeros(len(kinds), LESSON)
    rows["class"], rows["importance"], rows["weight"] = kinds + 2, 1.0, weights
    return Lessons(rows, features, names={kind + 2: f"kind {kind}" for kind in kinds.tolist()})


def trained(events, kinds):
    model = ClassModel(CONFIG)
    model.learn(lessons_of(events.features, kinds))
    return model


def guesses(model, events):
    frozen = model.frozen()
    return frozen.keys[frozen.probabilities(events.features).argmax(axis=1)] - 2


def progressively(model, events, kinds):
    """Score each step, and then learn what passes the gate. Return the probabilities by kind."""
    probabilities, start = np.zeros((len(kinds), kinds.max() + 1)), 0
    while start < len(kinds):
        rows = np.arange(start, min(start + min(1 + start // 64, MATURE_STEP), len(kinds)))
        frozen, features, start = model.frozen(), events.features.take(rows), rows[-1] + 1
        probabilities[np.ix_(rows, frozen.keys - 2)] = frozen.probabilities(features)
        were_right = probabilities[rows].argmax(axis=1) == kinds[rows]
        chances = frozen.chances(kinds[rows] + 2, np.ones(len(rows)), were_right)
        model.learn(lessons_of(features, kinds[rows], 1 / chances).where(uniforms(rows, 0) < chances))
    return probabilities


def reopened(model):
    document, pages = codec.encode(model.snapshot())
    copy = model.blank()
    copy.restore(codec.decode(document, pages.__getitem__))
    return copy


def reasons_for(model, events, config=CONFIG):
    frozen, describer = model.frozen(), Describer(config, History(config.history))
    columns = frozen.probabilities(events.features).argmax(axis=1)
    return ClassExplainer(frozen, describer, 3).explain(events, columns)


@pytest.mark.parametrize("field", KINDS)
def test_each_kind_of_field_is_learned_among_noise_and_is_the_first_reason(field):
    model = trained(*stream(600, telling=[field]))
    events, kinds = stream(200, telling=[field], seed=1)
    assert (guesses(model, events) == kinds).mean() > 0.9
    firsts = [causes[0] if causes else Cause("none", 0) for causes in reasons_for(model, events)]
    assert np.mean([cause.field == field for cause in firsts]) > 0.9
    if field == "text":
        assert np.mean([c.word == f"topic{spelled(k)}" for c, k in zip(firsts, kinds, strict=True)]) > 0.9
    if field == "embedding":
        assert firsts[0].text == f"embedding: as a whole, it resembles earlier events of kind {kinds[0]}"


def test_classes_that_no_line_separates_are_learned():
    points = np.random.default_rng(0).uniform(-1, 1, (1_700, 2))
    kinds = (np.floor(points * 1.5 + 1.5).sum(axis=1) % 3).astype(int)
    events = decoded([{"x": x, "y": y} for x, y in points.tolist()])
    model = trained(events.take(slice(1_500)), kinds[:1_500])
    assert (guesses(model, events.take(slice(1_500, None))) == kinds[1_500:]).mean() > 0.85


def test_an_empty_model_has_no_columns_and_classes_keep_their_order():
    events, _ = stream(4)
    model = ClassModel(CONFIG)
    assert model.frozen().probabilities(events.features).shape == (4, 0)
    assert model.frozen().chances(np.array([5], np.int32), np.ones(1), np.ones(1, bool)).tolist() == [1]
    model.learn(lessons_of(events.features, np.array([7, 3, 7, 5])))
    frozen = model.frozen()
    assert (frozen.version, frozen.keys.tolist()) == (4, [9, 5, 7])
    assert frozen.names == ("kind 7", "kind 3", "kind 5")
    assert frozen.probabilities(events.features).sum(axis=1) == pytest.approx(1)


def test_scores_do_not_depend_on_the_batch():
    model, (events, kinds) = trained(*stream(300, telling=["size"])), stream(300, seed=1)
    frozen = model.frozen()
    whole = frozen.probabilities(events.features)
    for size in (1, 7, 300):
        pieces = [events.features.take(slice(start, start + size)) for start in range(0, 300, size)]
        assert np.array_equal(np.concatenate([frozen.probabilities(each) for each in pieces]), whole)
    model.learn(lessons_of(events.features, kinds + 3))
    assert not np.array_equal(model.frozen().probabilities(events.features)[:, :6], whole)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_restored_model_goes_on_as_the_original_does(count, monkeypatch):
    monkeypatch.setattr(table, "_MOST_RECENT_CELLS", 1_000)
    events, kinds = stream(count + 100, telling=["size"])
    model = trained(events.take(slice(count)), kinds[:count])
    copy = reopened(model)
    for each in (model, copy):
        each.learn(lessons_of(events.features.take(slice(count, None)), kinds[count:]))
    assert codec.encode(copy.snapshot())[0] == codec.encode(model.snapshot())[0]
    assert np.array_equal(*(each.frozen().probabilities(events.features) for each in (model, copy)))


def test_events_may_lack_fields_or_have_wild_values():
    events = [event_of(row % 3, random.Random(row)) for row in range(300)]
    for row, event in enumerate(events):
        del event[KINDS[row % 5]]
        if row > 100:
            event["late"] = row % 2
    events[0], events[150] = {"other": None}, {"size": 1e38, "embedding": [-1e38] * 70, "text": ""}
    batch, kinds = decoded(events), np.arange(300) % 3
    model = ClassModel(CONFIG)
    probabilities = progressively(model, batch, kinds)
    assert probabilities[1:].sum(axis=1) == pytest.approx(1)
    assert (probabilities.argmax(axis=1) == kinds)[200:].mean() > 0.95
    for event, causes in zip(events, reasons_for(model, batch), strict=True):
        assert {cause.field for cause in causes} <= set(event)


def test_probabilities_are_calibrated_through_the_gate_which_thins(monkeypatch):
    monkeypatch.setattr(census, "WARM_UP", 300)
    events, kinds = stream(6_000, classes=4, fields=["text"])
    rng = np.random.default_rng(0)
    noisy = np.where(rng.random(len(kinds)) < 0.2, rng.integers(4, size=len(kinds)), kinds)
    model = ClassModel(CONFIG)
    probabilities = progressively(model, events, noisy)
    accuracy = (probabilities.argmax(axis=1) == noisy)[3_000:].mean()
    assert accuracy > 0.8
    assert probabilities.max(axis=1)[3_000:].mean() == pytest.approx(accuracy, abs=0.04)
    assert model.version < 0.45 * len(kinds)
    assert model.drifts == 0


def test_the_gate_passes_by_importance_and_always_passes_mistakes_and_young_classes(monkeypatch):
    monkeypatch.setattr(census, "WARM_UP", 10)
    events, _ = stream(410, fields=["text"])
    frozen = trained(events, np.array([0] * 400 + [1] * 10)).frozen()
    keys, importances = np.array([2, 2, 2, 2, 2, 3, 99]), np.array([0, 1, 2, 100, 1, 1, 1.0])
    chances = frozen.chances(keys, importances, were_right=np.arange(7) != 4)
    usual = census.USUAL_CHANCE
    assert chances == pytest.approx([census.LEAST_CHANCE, usual, 2 * usual, 1, 1, 1, 1])


def test_few_labels_of_noise_give_no_confidence():
    events, kinds = stream(150, telling=[])
    probabilities = progressively(ClassModel(CONFIG), events, kinds)[30:]
    assert -np.log(probabilities[np.arange(120), kinds[30:]]).mean() < np.log(6) + 0.15


def test_two_classes_that_swap_are_detected_and_learned_again():
    events, kinds = stream(2_400, fields=["text", "size"])
    kinds[2_000:] = np.array([1, 0, 2, 3, 4, 5])[kinds[2_000:]]
    accuracies = []
    for settings in ("", "model.adapt_to_drift = false"):
        model = ClassModel(parse_config(SETTINGS + settings))
        accuracies.append((progressively(model, events, kinds).argmax(axis=1) == kinds)[2_064:].mean())
        assert model.drifts > 0
    assert accuracies[0] > max(0.95, accuracies[1])


def test_one_burst_of_mistakes_is_no_drift():
    events, kinds = stream(2_400, fields=["text", "size"])
    model = trained(events.take(slice(2_100)), kinds[:2_100])
    burst = 2_100 + np.flatnonzero(kinds[2_100:] == 0)
    model.learn(lessons_of(events.features.take(burst), kinds[burst] + 1))
    assert len(burst) > 30
    assert model.drifts == 0


def test_a_class_that_comes_late_is_learned_from_a_few_lessons():
    events, kinds = stream(1_500, classes=7, fields=["text", "size"])
    keep = (kinds < 6) | (np.arange(1_500) > 1_200)
    probabilities = progressively(ClassModel(CONFIG), events.where(keep), kinds[keep])
    assert (probabilities[kinds[keep] == 6].argmax(axis=1) == 6)[10:].mean() > 0.9


def test_the_table_levels_off_with_many_classes_and_keeps_the_words_that_recur(monkeypatch):
    monkeypatch.setattr(table, "MOST_CELLS", 20_000)
    monkeypatch.setattr(table, "_MOST_RECENT_CELLS", 2_000)
    monkeypatch.setattr(census, "MAX_CLASSES", 300)
    kinds, rng = np.arange(3_100) % 310, random.Random(0)
    texts = (" ".join(map(spelled, [kind, *rng.sample(range(999, 10**9), 10)])) for kind in kinds)
    events = decoded([{"text": text} for text in texts])
    model = trained(events.take(slice(2_790)), kinds[:2_790])
    assert sum(len(part[0]) for part in model.words.table.snapshot().values()) <= 22_000
    assert (model.version, len(model.frozen().names)) == (2_790, 300)
    assert (guesses(model, events.take(slice(2_790, 3_090))) == np.arange(300)).mean() > 0.95


def test_an_erased_category_scores_like_one_never_seen():
    model = trained(*stream(300, fields=["shop"]))
    events = decoded([{"shop": "shop c"}])
    categories, parts = events.features.categories, events.features.parts
    named = [*mixed(categories.keys, categories.values), *mixed(parts.keys, parts.values)]
    assert model.frozen().probabilities(events.features).max() > 0.9
    model.erase_categories(lambda hashes: np.isin(hashes.astype(np.uint32), named))
    blank = decoded([{"other": None}])
    assert np.array_equal(*(model.frozen().probabilities(each.features) for each in (events, blank)))


def test_an_erased_number_leaves_the_state():
    sizes = np.random.default_rng(0).normal(size=100).astype(np.float32)
    model = trained(decoded([{"size": size} for size in sizes.tolist()]), np.arange(100) % 2)

    def traces():
        stored = b"".join(codec.encode(model.snapshot())[1].values())
        return [each.tobytes() in stored for each in (sizes[50], np.float32(np.arcsinh(float(sizes[50]))))]

    assert all(traces())
    model.erase_numbers(lambda fields, values: (fields == key_of("size")) & (values == sizes[50]))
    assert not any(traces())


@pytest.mark.parametrize(
    ("texts", "secrets"),
    [
        (["my card is 4111111111111111", "my card is 5555555555554444"], ["4111111111", "5555555555"]),
        (["write to annabel@example.com", "write to bertram@example.com"], ["annabel", "bertram"]),
    ],
)
def test_a_reason_masks_personal_data(texts, secrets):
    kinds = np.arange(200) % 2
    events = decoded([{"text": texts[kind]} for kind in kinds])
    causes = reasons_for(trained(events, kinds), events.take(slice(2)))
    assert all("***" in own[0].word for own in causes)
    assert not any(secret in repr(causes) for secret in secrets)
