"""The sections of the config that only a daemon needs: its input and output, its state and its server."""

import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from streamcost.config.duration import Duration
from streamcost.config.section import Name, Section

_LAST_PORT = 65_535


class KafkaSettings(Section, frozen=True):
    """`[kafka]`: the brokers, topics, consumer group and client options."""

    events: Name
    predictions: Name
    dead_letters: Name
    brokers: Name | tuple[Name, ...] = "localhost:9092"
    group: Name | None = None
    start: Name = "earliest"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    lessons: Name | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        # The options hold passwords.
        return f"KafkaSettings(brokers={self.brokers!r}, events={self.events!r}, ...)"

    def start_time(self) -> datetime.datetime | None:
        if self.start in ("earliest", "latest"):
            return None
        time = datetime.datetime.fromisoformat(self.start)
        return time if time.tzinfo else time.replace(tzinfo=datetime.UTC)


class FileSettings(Section, frozen=True):
    """`[files]`: a daemon's input and output files. The path "-" is standard input or output."""

    events: Path
    predictions: Path = Path("-")
    dead_letters: Path = Path("dead.jsonl")


class StateSettings(Section, frozen=True):
    """`[state]`: the state directory, the interval of checkpoints, and the reach of undo and explain."""

    dir: Path = Path("state")
    checkpoint_every: Duration = Duration.parse("10s")
    undo: Duration = Duration.parse("14d")
    decisions: Duration = Duration.parse("400d")
    max_decisions: Annotated[int, Meta(ge=1, le=2**53)] = 10_000_000


class Listening(Section, frozen=True):
    """A section with the address of a server."""

    listen: Name

    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not host or not 0 <= int(port) <= _LAST_PORT:
            raise ValueError(self.listen)
        return host.strip("[]"), int(port)


class HttpSettings(Listening, frozen=True):
    """`[http]`: the server's address and token, and whether it takes events and labels."""

    listen: Name = "127.0.0.1:9464"
    token: Annotated[str, Meta(pattern=r"\S")] | None = None
    ingest: bool = False

    def __repr__(self) -> str:
        return f"HttpSettings(listen={self.listen!r}, ...)"


class DeskSettings(Listening, frozen=True):
    """`[desk]`: the review desk's address and folder, which decisions are cases, and how much it keeps."""

    listen: Name = "127.0.0.1:9470"
    dir: Path | None = None
    actions: tuple[Name, ...] | None = None
    user_header: Annotated[str, Meta(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    max_cases: Annotated[int, Meta(ge=1)] = 200_000
    max_events: Annotated[int, Meta(ge=10_000, le=100_000_000)] = 500_000
    keep_verdicts: Duration = Duration.parse("400d")
