"""What streamcost asks of a Kafka client library. Keys and values are bytes throughout."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, Protocol

from streamcost.events.records import Headers, Record

REQUEST_TIMEOUT = 5.0


class TopicPartition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"

    @classmethod
    def parse(cls, name: str) -> "TopicPartition":
        topic, _, number = name.removesuffix("]").rpartition("[")
        return cls(topic, int(number))


class Position(NamedTuple):
    """The next offset to read, and what it takes to tell whether the log is still the one that was read."""

    offset: int
    leader_epoch: int | None = None
    """Of the last record fetched. The broker can say where that epoch ended, which reveals a truncation."""
    topic_id: str | None = None
    """Differs once the topic has been deleted and created again."""


class Commit(NamedTuple):
    offset: int
    note: str = ""
    """What Kafka calls the commit's metadata."""
    leader_epoch: int | None = None


class Topic(NamedTuple):
    id: str | None
    leaders: dict[int, int | None]
    """The node that leads each partition, if any does."""
    operations: frozenset[str] | None
    """What this user may do with it, such as "READ". None if the broker does not say."""


OffsetSpec = Literal["start", "last_stable", "high_watermark"] | float
"""A number asks for the first offset at or after that time, in epoch seconds."""


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    timestamp_ms: int | None = None
    """None for the time of sending."""


class Failure(NamedTuple):
    message: Message
    cause: str
    retriable: bool


class RetriableError(Exception):
    """No answer came in time. Asking again may help, as it will not after a TransportError."""


class InvalidOffsetError(Exception):
    """The broker does not have the offset that is next to be read."""

    def __init__(self, refused: Mapping[TopicPartition, int | None]) -> None:
        self.refused = refused
        """For each such partition, the first offset at which it differs from what was read, if known."""


class MembershipLostError(Exception):
    """The group has gone on without this member. A new one can join."""


class Consumer(Protocol):
    """Reads the partitions that it is told to, and belongs to no group."""

    def add(self, positions: Mapping[TopicPartition, Position]) -> None: ...

    def remove(self, partitions: Collection[TopicPartition]) -> None: ...

    def pause(self, partition: TopicPartition) -> None: ...

    def resume(self, partition: TopicPartition) -> None: ...

    def poll(self, timeout: float, limit: int) -> dict[TopicPartition, list[Record]]: ...

    def positions(self) -> dict[TopicPartition, Position]:
        """Where it knows them. They may lie past transaction markers that `poll` did not show."""

    def close(self) -> None: ...


class Producer(Protocol):
    failures: list[Failure]

    def send(self, message: Message) -> None: ...

    def wait(self, timeout: float, leave: int) -> bool:
        """Whether all but `leave` of the messages have been acknowledged or added to `failures`."""

    def close(self) -> None:
        """Adds the messages that are still unacknowledged to `failures`."""


class Admin(Protocol):
    """Asks about topics and the consumer group. Several threads may use one at once."""

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Those that exist, and that this user may see."""

    def offsets(self, partitions: Collection[TopicPartition], spec: OffsetSpec) -> dict[TopicPartition, int]:
        """For the partitions that have such an offset."""

    def topic_settings(self, topic: str) -> dict[str, str]:
        """Such as retention.ms. Empty if the broker does not show them to this user."""

    def group_operations(self) -> frozenset[str] | None:
        """Like `Topic.operations`, for the consumer group."""

    def committed(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]: ...

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        """For a group that has no members."""

    def close(self) -> None: ...


class RebalanceListener(Protocol):
    """Hears of a group's decisions, by partition number. It may not call the member."""

    def assigned(self, numbers: set[int]) -> None: ...

    def revoked(self, numbers: set[int]) -> Mapping[TopicPartition, Commit]:
        """What to commit before the partitions go to another member."""

    def lost(self, numbers: set[int]) -> None:
        """Another member may have them already."""


class GroupMember(Protocol):
    """A member of the consumer group. It is assigned partitions, and reads none of them."""

    is_static: bool
    """Whether it has a group.instance.id, and so keeps its place in the group across a restart."""

    def join(self, topic: str, listener: RebalanceListener) -> None: ...

    def poll(self, timeout: float) -> bool:
        """False while a join is under way. Until it is over, nothing but polls may be asked."""

    def request_rebalance(self) -> None: ...

    def committed(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, Commit]: ...

    def commit(self, commits: Mapping[TopicPartition, Commit]) -> None:
        """Raises RetriableError during a rebalance too."""

    def close(self) -> None: ...


class Client(Protocol):
    """Making one validates the options and touches no network."""

    last_error: str
    """The last that the library logged, which is often the only trace of a TLS or SASL fault."""

    def consumer(self) -> Consumer: ...

    def producer(self) -> Producer: ...

    def admin(self) -> Admin: ...

    def group_member(self) -> GroupMember: ...
