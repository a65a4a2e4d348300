"""A simulated help desk: tickets in free text, and hours later the true queue and tags of each.

Some tickets could belong to two queues, and half way a new app brings new words.
"""

import heapq
import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from streamcost.demo.simulator import Fields, drift_at, iso_time, start_time

CONFIG = """\
name = "demo"

[event]
text = ["subject", "body"]

[classes.costs]  # A row for each true queue. A person sorts a ticket for 1.
billing  = { billing = 0, delivery = 4, returns = 3, login = 4, security = 6, person = 1 }
delivery = { billing = 4, delivery = 0, returns = 3, login = 4, security = 6, person = 1 }
returns  = { billing = 3, delivery = 3, returns = 0, login = 4, security = 6, person = 1 }
login    = { billing = 4, delivery = 4, returns = 4, login = 0, security = 5, person = 1 }
security = { billing = 30, delivery = 30, returns = 30, login = 20, security = 0, person = 1 }

[labels]
silence = "drop"
wait = "1d"

[[labels.sources]]
name = "closed"
topic = "tickets"
where = 'closed_at != ""'
id = "ticket_id"
time = "closed_at"
label = "queue"
"""
"""The config that fits the stream, as TOML. The labels come among the tickets."""

DEFAULT_EVENTS = 4_000
CLOSING_HOURS = (1, 8)
"""The least and the most that a ticket stays open."""

_SECONDS_APART, _HOUR_SECONDS = 120, 3_600
_AMBIGUOUS_SHARE, _ASIDE_SHARE, _NEW_APP_SHARE = 0.2, 0.4, 0.3
_WRONG_LABELS, _UNSPOKEN_TAGS = 0.01, 0.15


class _Queue(NamedTuple):
    """A queue's share of the tickets, and what they say. In a sentence, (a|b) is a choice."""

    share: float
    sentences: tuple[str, ...]
    about_the_app: str


_QUEUES = {
    "billing": _Queue(
        0.3,
        (
            "I was (charged|billed) (twice|too much|again) for (my order|the subscription|delivery)",
            "the (invoice|receipt) (shows the wrong amount|has no VAT number|never came)",
            "my (card|payment|voucher) was (declined|refused) at the checkout",
        ),
        "(the wallet|my balance) in Pocket (does not top up|shows too little)",
    ),
    "delivery": _Queue(
        0.3,
        (
            "my (parcel|order|package) (has not arrived|is a week late|went to the wrong address)",
            "the (courier|driver) (never rang|left it in the rain|could not find us)",
            "the tracking (page|link) (has not changed for days|says delivered)",
        ),
        "the (locker|pickup point) in Pocket (does not open|is empty)",
    ),
    "returns": _Queue(
        0.2,
        (
            "the (lamp|jacket|kettle|chair) (is broken|is the wrong size|is not what I ordered)",
            "I want to (send back|exchange|return) the (lamp|jacket|kettle|chair|order)",
            "the return (label|form) (does not print|has expired|never came)",
        ),
        "the (swap|drop-off) code in Pocket (does not scan|is missing)",
    ),
    "login": _Queue(
        0.15,
        (
            "I (forgot|cannot reset|want to change) my (password|user name)",
            "the (sign-in page|reset link) (has expired|keeps reloading|shows an error)",
            "the (code|text message) for signing in (never came|is refused)",
        ),
        "(my fingerprint|the passkey) in Pocket (is not accepted|does nothing)",
    ),
    "security": _Queue(
        0.05,
        (
            "(somebody|a stranger) (changed my password|changed my address|ordered with my card)",
            "there (is an order|is a sign-in from abroad) that was not (me|mine)",
            "I (clicked|answered) a (fake|suspicious) (mail|text message) in your name",
        ),
        "Pocket (lists|was paired with) an unknown (phone|device)",
    ),
}
_AMBIGUOUS = {
    "I am still waiting for my (money|refund)": ("billing", "returns"),
    "the box was (damaged|open|half empty)": ("delivery", "returns"),
    "I (am locked out of|cannot get into) my account": ("login", "security"),
    "I do not (recognise|understand) this (charge|payment)": ("billing", "security"),
    "something (is wrong with|happened to) my (order|account)": tuple(_QUEUES),
}
_TAGS = {
    "urgent": (0.12, "I need this (today|by tonight|before my flight|at once)"),
    "leaving": (0.06, "I will (cancel|shop elsewhere|close my account) (after this|if this goes on)"),
}
_SUBJECTS = "(Help|Question|Problem|My order|My account|Please advise|Not happy|Hello)"
_OPENINGS = "(Hello|Hi|Good morning|Dear team)"
_ENDINGS = "(Thanks|Please help|What can I do|Kind regards|I have no plans to cancel|There is no hurry)"


def simulate(events: int, seed: int = 0, further: int = 0) -> Iterator[Fields]:
    """Tickets, and among them a record for each that is closed, in order of time.

    `further` tickets go on with the same stream, after those that the new app comes half way through.

    >>> len(list(simulate(100)))
    200
    """
    rng, now = random.Random(seed), start_time(events * _SECONDS_APART)
    closings: list[tuple[float, str, Fields]] = []
    for index in range(events + further):
        now += rng.expovariate(1 / _SECONDS_APART)
        while closings and closings[0][0] <= now:
            yield heapq.heappop(closings)[2]
        [queue] = rng.choices(list(_QUEUES), [each.share for each in _QUEUES.values()])
        tags = [tag for tag, (share, _) in _TAGS.items() if rng.random() < share]
        key, closed = f"t{index}", now + _HOUR_SECONDS * rng.uniform(*CLOSING_HOURS)
        yield {
            "id": key,
            "time": iso_time(now),
            "channel": rng.choice(["mail", "chat", "form"]),
            "subject": _worded(_SUBJECTS, rng),
            "body": _body(queue, tags, rng, has_app=index >= drift_at(events)),
        }
        queue = rng.choice(list(_QUEUES)) if rng.random() < _WRONG_LABELS else queue
        closing = {"ticket_id": key, "closed_at": iso_time(closed), "queue": queue, "tags": tags}
        heapq.heappush(closings, (closed, key, closing))
    yield from (closing for _, _, closing in sorted(closings))


def _body(queue: str, tags: list[str], rng: random.Random, *, has_app: bool) -> str:
    if rng.random() < _AMBIGUOUS_SHARE:
        complaint = rng.choice([sentence for sentence, queues in _AMBIGUOUS.items() if queue in queues])
    elif has_app and rng.random() < _NEW_APP_SHARE:
        complaint = _QUEUES[queue].about_the_app
    else:
        complaint = rng.choice(_QUEUES[queue].sentences)
    sentences = [f"{_OPENINGS}, {complaint}"]
    if rng.random() < _ASIDE_SHARE:
        topic = "(invoice|parcel|return|password|card|order|account)"
        sentences.append(f"(Last month|Last year|Once) you (helped|were quick) with my {topic}")
    sentences += [_TAGS[tag][1] for tag in tags if rng.random() > _UNSPOKEN_TAGS]
    return _worded(". ".join([*sentences, _ENDINGS]) + ".", rng)


def _worded(template: str, rng: random.Random) -> str:
    return re.sub(r"\((.*?)\)", lambda choice: rng.choice(choice[1].split("|")), template)
