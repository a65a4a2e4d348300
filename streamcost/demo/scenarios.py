"""The two simulated streams, payments and support tickets, behind one description."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from streamcost.demo import simulator, tickets
from streamcost.demo.simulator import Fields


@dataclass(frozen=True)
class Scenario:
    """A simulated stream, its config, and the words that the demo has for it."""

    noun: str
    """What its events are called."""
    config: str
    default_events: int
    slow_rate: float
    """Events a second while the demo stays for the desk. Labels then leave time to review a case."""
    simulate: Callable[[int, int, int], Iterator[Fields]]
    """Gives the records for a number of events, a seed, and a number of further events."""
    label_files: Mapping[str, str]
    """The name of each exported file of labels, by a field that only its records have."""
    label_delay: str
    phases: tuple[str, str]
    """What goes on before and after the change half way."""
    welcome: str


def is_event(record: Fields) -> bool:
    """Whether a simulated record is an event. A label names its event in another field."""
    return "id" in record


PAYMENTS = Scenario(
    noun="payments",
    config=simulator.CONFIG,
    default_events=simulator.DEFAULT_EVENTS,
    slow_rate=3,
    simulate=simulator.simulate,
    label_files={"reported_at": "chargebacks", "reviewed_at": "reviews"},
    label_delay="within hours from reviewers, and as chargebacks after {} to {} days".format(
        *simulator.CHARGEBACK_DAYS
    ),
    phases=("fraud: stolen cards", "fraud has moved to hijacked accounts"),
    welcome="""\
These card payments are simulated: the figures say nothing of real fraud.
A vendor declines the riskiest and sends the next to reviewers. Chargebacks
come days late, and half way the fraud changes its habits. A missed fraud
costs its amount and a flag costs 5. Ctrl-C ends the demo early.""",
)

TICKETS = Scenario(
    noun="tickets",
    config=tickets.CONFIG,
    default_events=tickets.DEFAULT_EVENTS,
    slow_rate=0.3,
    simulate=tickets.simulate,
    label_files={"closed_at": "closed"},
    label_delay="as tickets were closed, after {} to {} hours".format(*tickets.CLOSING_HOURS),
    phases=("before the new app", "a new app has brought new words"),
    welcome="""\
These support tickets are simulated: the figures say nothing of real text.
Each goes to one of five queues, or for a cost of 1 to a person. A wrong queue
costs 3 to 6, and a missed break-in up to 30. The right queue is known hours
later, and half way a new app brings new words. Ctrl-C ends the demo early.""",
)
