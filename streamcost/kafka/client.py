"""The little that is asked of a Kafka library. Keys and values are bytes throughout."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from streamcost.config import Config
from streamcost.config.settings import KafkaSettings
from streamcost.errors import ConfigError
from streamcost.events.records import Record

REQUEST_TIMEOUT = 5.0


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Commit(NamedTuple):
    offset: int
    note: str = ""


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None


class Failure(NamedTuple):
    message: Message
    cause: str
    passing: bool
    """The same message is likely to be accepted later."""


class BrokerAwayError(Exception):
    """No answer came in time. Asking again may help, as it will not after a TransportError."""


class OutOfRangeError(Exception):
    """The broker does not have the offset that is next to be read."""


class SeatLostError(Exception):
    """The group has gone on without this member. A new one can join."""


class Consumer(Protocol):
    """Reads the partitions that it is told to, and belongs to no group."""

    def add(self, offsets: Mapping[Partition, int]) -> None: ...

    def remove(self, partitions: Collection[Partition]) -> None: ...

    def pause(self, partition: Partition) -> None: ...

    def resume(self, partition: Partition) -> None: ...

    def poll(self, timeout: float, limit: int) -> dict[Partition, list[Record]]: ...

    def position(self, partition: Partition) -> int | None:
        """The next offset, which may lie past transaction markers that `poll` did not show."""

    def close(self) -> None: ...


class Producer(Protocol):
    failures: list[Failure]

    def send(self, message: Message) -> None: ...

    def wait(self, timeout: float, leave: int) -> bool:
        """Whether all but `leave` of the messages have been acknowledged or added to `failures`."""

    def close(self) -> None: ...


class Inspector(Protocol):
    """Asks about topics. Its calls may block for as long as the brokers are away."""

    def partitions(self, topic: str) -> list[Partition]:
        """Empty if there is no such topic."""

    def beginnings(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def offsets_at(self, partitions: Collection[Partition], time: float) -> dict[Partition, int]:
        """The first offsets at or after a time in epoch seconds, for the partitions that have one."""

    def commit(self, commits: Mapping[Partition, Commit]) -> None: ...

    def close(self) -> None: ...


class Listener(Protocol):
    """Hears of a group's decisions, by partition number. It may not call the member."""

    def assigned(self, numbers: set[int]) -> None: ...

    def revoked(self, numbers: set[int]) -> Mapping[Partition, Commit]:
        """What to commit before the partitions go to another member."""

    def lost(self, numbers: set[int]) -> None:
        """Another member may have them already."""


class Member(Protocol):
    """A seat in a consumer group. It is given partitions, and reads none of them."""

    def poll(self, timeout: float) -> bool:
        """False while a join is under way. Until it is over, nothing but polls may be asked."""

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Commit]: ...

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        """Raises BrokerAwayError during a rebalance too."""

    def close(self) -> None: ...


class Client(Protocol):
    """Making one validates the options and touches no network."""

    complaint: str
    """The last error that the library logged, which is often the only trace of a TLS or SASL fault."""

    def consumer(self) -> Consumer: ...

    def producer(self) -> Producer: ...

    def inspector(self, topics: Collection[str]) -> Inspector: ...

    def member(self, topic: str, listener: Listener) -> Member: ...


def kafka_settings(config: Config) -> KafkaSettings:
    if config.kafka is None:
        raise ConfigError("the config needs a [kafka] section")
    return config.kafka


def client_for(config: Config) -> Client:
    settings = kafka_settings(config)
    group = settings.group or config.name
    if settings.client == "kafka-python":
        from streamcost.kafka.python_client import PythonClient

        return PythonClient(settings, group)
    try:
        from streamcost.kafka.confluent_client import ConfluentClient
    except ModuleNotFoundError as error:
        raise ConfigError(
            'kafka.client = "confluent" needs the package confluent-kafka: install streamcost[confluent]'
        ) from error
    return ConfluentClient(settings, group)
