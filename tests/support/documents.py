"""Generated tickets, each with a class and some tags that show in its words."""

import random

from tests.support.daemon import as_toml

START = 1_767_225_600
TOPICS = {
    "billing": ["invoice", "refund", "charge", "receipt"],
    "login": ["password", "locked", "reset", "token"],
    "delivery": ["parcel", "courier", "late", "address"],
}
TAGS = {"urgent": ["asap", "immediately"], "angry": ["awful", "outrageous"]}
FILLER = ["hello", "please", "my", "the", "account", "thanks", "help", "today", "with", "about", "question"]
TABLE = {
    "billing": {"billing": 0, "login": 4, "delivery": 4, "person": 1},
    "login": {"billing": 6, "login": 0, "delivery": 6, "person": 1},
    "delivery": {"billing": 3, "login": 3, "delivery": 0, "person": 1},
}
COMMON = {"event": {"features": ["text", "customer"], "text": ["text"]}}
CLASSES = COMMON | {"classes": {"costs": TABLE}}
TAGGED = COMMON | {
    "costs": {"false_negative": 5, "false_positive": 1},
    "tags": {"urgent": {"false_negative": 9}, "angry": {}},
}


def tickets(count, seed=0, kind="classes", start=0):
    """Labelled tickets ten minutes apart. One in six has no word of its topic."""
    rng, events = random.Random(seed), []
    for index in range(start, start + count):
        topic, tags = rng.choice(list(TOPICS)), [tag for tag in TAGS if rng.random() < 0.2]
        words = rng.sample(FILLER, 4) + rng.sample(TOPICS[topic], rng.choice([0, 1, 1, 2, 2, 2]))
        words += [rng.choice(TAGS[tag]) for tag in TAGS if rng.random() < (0.9 if tag in tags else 0.02)]
        rng.shuffle(words)
        events.append(
            {
                "id": f"t{index}",
                "time": START + 600 * index,
                "customer": f"c{rng.randrange(30)}",
                "text": " ".join(words),
                "label": topic if kind == "classes" else tags,
            }
        )
    return events


def settings_of(kind, **sections):
    settings = CLASSES if kind == "classes" else TAGGED
    return settings | {name: settings.get(name, {}) | section for name, section in sections.items()}


def toml_of(kind, **sections):
    return as_toml(settings_of(kind, **sections))


def label_of(event):
    return {"id": event["id"], "label": event["label"]}


def spent_on(events, predictions):
    """What the predictions cost under the settings above, worked out apart from the ledger."""
    spent = 0
    for event, prediction in zip(events, predictions, strict=True):
        if isinstance(event["label"], str):
            spent += TABLE[event["label"]][prediction.action]
            continue
        for tag, miss in (("urgent", 9), ("angry", 5)):
            applies, flag = tag in event["label"], prediction.tags[tag].flag
            spent += miss * (applies and not flag) + (flag and not applies)
    return spent
