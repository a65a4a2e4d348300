"""The desk's connection to the stream: it reads events, labels and predictions, and appends verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamcost.config import Config
from streamcost.config.daemon import FileSettings
from streamcost.events.records import Record
from streamcost.files.follow import FollowedFile
from streamcost.files.inlet import FileInlet
from streamcost.inlet import Inlet
from streamcost.kafka.backlog import SCHEMA_SECONDS, NoBacklog, unpacker_for
from streamcost.kafka.clients import client_for
from streamcost.kafka.clients.base import Client
from streamcost.kafka.gaps import warn_only
from streamcost.kafka.inlet import KafkaInlet
from streamcost.kafka.positions import saved_form, saved_position
from streamcost.kafka.reader import Reader
from streamcost.kafka.survey import Survey


class Feed:
    """The base class of the desk's connections. Only `obstacle` and `inlet` are for other threads."""

    inlet: Inlet

    def events(self) -> list[Record]:
        """The events and labels that are at hand."""
        raise NotImplementedError

    def predictions(self) -> list[Record]:
        """The predictions that are at hand."""
        raise NotImplementedError

    def positions(self) -> dict[str, Any]:
        """Where to resume after the records given so far. On Kafka, a partition's name gives its offset."""
        return {}

    def obstacle(self) -> str | None:
        """Why no verdict can be stored at the moment, or None."""
        return None

    def lag(self) -> int | None:
        """How many records have yet to be read, if that is known."""
        return None

    def close(self) -> None:
        pass


class FileFeed(Feed):
    """Follows `files.events` and `files.predictions`, and appends to the first."""

    def __init__(self, config: Config, files: FileSettings, saved: Mapping[str, Any]) -> None:
        self._events = FollowedFile(files.events, config, saved.get("events"))
        self._predictions = FollowedFile(files.predictions, config, saved.get("predictions"))
        self.inlet = FileInlet(files.events, self._events.grown.set)

    def events(self) -> list[Record]:
        return self._events.poll(0)

    def predictions(self) -> list[Record]:
        return self._predictions.poll(0)

    def positions(self) -> dict[str, Any]:
        return {"events": self._events.position(), "predictions": self._predictions.position()}

    def close(self) -> None:
        self._events.close()
        self._predictions.close()


class KafkaFeed(Feed):
    """Reads every partition of the topics. It joins no consumer group, and commits nothing."""

    def __init__(self, config: Config, saved: Mapping[str, Any]) -> None:
        kafka, client = config.require_kafka(), client_for(config)
        inputs = [kafka.events, *config.label_topics]
        self._survey = Survey(client, kafka, [*inputs, kafka.predictions], [])
        self._events = _Topics(client, self._survey, inputs, saved)
        self._predictions = _Topics(client, self._survey, [kafka.predictions], saved)
        self._sources = {s.topic: s for s in config.labels.sources if s.topic in config.label_topics}
        self._unpacker, self._saved = unpacker_for(config), dict(saved)
        self._packed: list[Record] = []
        """Records that wait for their schema."""
        self._lag: int | None = None
        self.inlet = KafkaInlet(client, kafka.events)

    def events(self) -> list[Record]:
        self._packed = self._packed or self._events.poll(0)
        if self._unpacker and not self._unpacker.unpack(self._packed, SCHEMA_SECONDS):
            return []
        records, self._packed = self._packed, []
        if self._sources:
            for record in records:
                record.labels = self._sources.get(record.source.rpartition("[")[0])
        return records

    def predictions(self) -> list[Record]:
        records = self._predictions.poll(0)
        lags = [*self._events.reader.lag().values(), *self._predictions.reader.lag().values()]
        self._lag = sum(lags) if lags else None
        return records

    def positions(self) -> dict[str, Any]:
        if not self._packed:
            self._saved |= saved_form(self._events.reader.positions())
        self._saved |= saved_form(self._predictions.reader.positions())
        return dict(self._saved)

    def obstacle(self) -> str | None:
        return None if self._survey.reachable() else "Kafka cannot be reached"

    def lag(self) -> int | None:
        return self._lag

    def close(self) -> None:
        self._survey.close()
        self.inlet.close()
        self._events.reader.close()
        self._predictions.reader.close()


class _Topics:
    """A reader of some topics, which takes on each partition as soon as the survey has seen it."""

    def __init__(
        self, client: Client, survey: Survey, names: Sequence[str], saved: Mapping[str, Any]
    ) -> None:
        self._survey, self._names, self._saved = survey, names, saved
        self.reader = Reader(client, survey, NoBacklog(), warn_only)

    def poll(self, timeout: float) -> list[Record]:
        known, reading = self._survey.ranges.keys(), self.reader.offsets().keys()
        if new := [p for p in known - reading if p.topic in self._names]:
            self.reader.add(
                {p: saved_position(self._saved, p, self._survey.configured_start(p)) for p in new}
            )
        return self.reader.poll(timeout)


def feed_of(config: Config, saved: Mapping[str, Any]) -> Feed:
    """The feed of a config's stream, which resumes at the saved positions."""
    return FileFeed(config, config.files, saved) if config.files else KafkaFeed(config, saved)
