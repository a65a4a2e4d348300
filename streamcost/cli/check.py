"""streamcost check: try everything that `run` needs, without changing any of it."""

import argparse
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import compress
from pathlib import Path

import msgspec

from streamcost.config import Config, load_config
from streamcost.config.daemon import FileSettings
from streamcost.desk.settings import check_config
from streamcost.errors import ConfigError, StateError, TransportError
from streamcost.events.embeddings import load_embedder
from streamcost.events.parse import BadRecord
from streamcost.files.transport import FileTransport
from streamcost.group.lesson_log import LessonLog
from streamcost.kafka.clients import client_for
from streamcost.kafka.clients.base import (
    REQUEST_TIMEOUT,
    Client,
    Consumer,
    InvalidOffsetError,
    Position,
    RetriableError,
    TopicPartition,
    UnreadableBatchError,
)
from streamcost.kafka.gaps import find_gap, require_consent, require_consent_to_start_over
from streamcost.kafka.past_runs import GroupClaim, check_past_runs
from streamcost.kafka.positions import saved_position
from streamcost.kafka.requirements import check_partitions, check_retention, check_rights, with_retries
from streamcost.kafka.survey import OffsetRange, Survey, survey_of
from streamcost.kafka.unreadable import gap_of
from streamcost.opening import open_copy, refuse_workers_state
from streamcost.schemas.formats import NAMES, make_reader
from streamcost.schemas.registry import NotRegistered, Registry
from streamcost.state.amendments import AmendmentRecord
from streamcost.state.store import FILE_NAME, Checkpoint, Store

log = logging.getLogger(__name__)

QUIET_SECONDS = 1.0
"""How long a broker gets to object to a position at the end of a log, where silence is the good answer."""
POLL_SECONDS = 0.2


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    if config.files is not None:
        FileTransport(config)  # It refuses settings that only Kafka can serve.
    if config.desk:
        check_config(config)
    if config.model.embeddings:
        load_embedder(config.model.embeddings)
    print(f"{arguments.config} is valid")
    for line in _questions(config):
        print(line)
    if config.kafka is None and config.files is None:
        return  # It is a config for `replay`, which is told of a state on the command line.
    _check_state_is_writable(config.state.dir)
    saved = _open_state(config)
    if config.kafka is not None:
        if config.input.schema_registry is not None:
            _check_registry(config)
        _check_kafka(config, saved)
    if config.files is not None:
        print(*_files(config, config.files), sep="\n")


def _questions(config: Config) -> Iterator[str]:
    """How the classes or tags were understood."""
    if config.classes and (table := config.classes.costs):
        further = ", ".join(compress(table.actions, table.is_further))
        yield f"classes: {len(table.classes):,}; further actions: {further or 'none'}"
        if lacking := [table.classes[row] for key, row in table.rows.items() if key not in table.columns]:
            log.warning("classes.costs has no column for %s, so no event gets that class", ", ".join(lacking))
    elif config.classes:
        yield "classes: added as their labels come; a wrong one costs 1"
    for name, tag in config.tags.items():
        label = f"the field {tag.label}" if tag.label else f"whether the list {config.event.label} holds it"
        yield f"tag {name}: {label}"


def _open_state(config: Config) -> Checkpoint | None:
    """The last checkpoint, if there is one, once an engine has been built from it."""
    checkpoint = None
    if (config.state.dir / FILE_NAME).exists():
        with Store.read(config.state.dir) as store:
            checkpoint = store.load()
    if config.kafka is None or config.kafka.lessons is None:
        refuse_workers_state(checkpoint, config.state.dir)
    with open_copy(config, checkpoint):
        return checkpoint


def _check_state_is_writable(directory: Path) -> None:
    nearest = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise StateError(f"cannot keep the state in {directory}: {nearest} is not a folder")
    needs = [(nearest, os.W_OK | os.X_OK)]
    needs += [(directory / name, os.R_OK | os.W_OK) for name in (FILE_NAME, "lock")]
    for path, access in needs:
        if path.exists() and not os.access(path, access):
            raise StateError(f"cannot keep the state in {directory}: this user may not write to {path}")


def _check_registry(config: Config) -> None:
    """Reach the registry, and build a reader for each input topic, which shows a missing extra."""
    registry = Registry(config.input)
    subjects = registry.subjects()
    print(f"schema registry {registry.url}: {len(subjects):,} subject{'' if len(subjects) == 1 else 's'}")
    for topic in (config.require_kafka().events, *config.label_topics):
        if (subject := f"{topic}-value") not in subjects:
            continue  # The topic holds plain JSON, or its producers name their subjects in another way.
        try:
            make_reader(schema := registry.latest(subject), config, subject)
        except (BadRecord, NotRegistered) as error:
            cause = error if isinstance(error, BadRecord) else "it, or one that it refers to, is gone"
            raise TransportError(f"the latest schema of {subject} cannot be used: {cause}") from None
        print(f"subject {subject}: {NAMES[schema.format]}")


def _check_kafka(config: Config, saved: Checkpoint | None) -> None:
    client, kafka = client_for(config), config.require_kafka()
    with closing(survey_of(client, config)) as survey:
        survey.insist()
        check_partitions(config, survey.topics)
        print(*_topics(survey), sep="\n")
        for partition in survey.partitions(*survey.topics):
            if survey.topics[partition.topic].leaders[partition.number] is None:
                log.warning("%s has no leader; run would wait for it", partition)

        check_rights(config, client, survey.topics)
        check_retention(config, client)
        with_retries(client.producer).close()

        check_past_runs(client, GroupClaim(config, saved.positions if saved else {}), _amendments(saved))

        inputs = survey.partitions(kafka.events, *config.label_topics)
        if kafka.lessons is None:
            known = saved.positions if saved else {}
            positions = {p: saved_position(known, p, 0) for p in inputs if str(p) in known}
        else:
            positions = _committed_positions(client, inputs)
            if not any(p.topic == kafka.events for p in positions) and _group_has_run(config, saved, survey):
                require_consent_to_start_over(config.consumer_group)
            _wait_for_fresh_offsets(survey)  # Running workers may have committed past the ends seen so far.
        _check_for_gaps(client, survey, {p: at for p, at in positions.items() if survey.available(p)})


def _amendments(saved: Checkpoint | None) -> list[AmendmentRecord]:
    return msgspec.convert(saved.amendments if saved else [], list[AmendmentRecord])


def _topics(survey: Survey) -> Iterator[str]:
    for topic in survey.topics:
        size = len(survey.partitions(topic))
        line = f"topic {topic}: {size} partition{'' if size == 1 else 's'}"
        if inputs := [held for partition, held in survey.ranges.items() if partition.topic == topic]:
            line += f", about {sum(held.high_watermark - held.start for held in inputs):,} records"
        yield line


def _committed_positions(client: Client, partitions: list[TopicPartition]) -> dict[TopicPartition, Position]:
    """The group's offsets, fetched without joining it, so that no worker loses a partition."""
    with closing(with_retries(client.group_member)) as member:
        commits = with_retries(lambda: member.committed(partitions))
    return {partition: Position(commit.offset, commit.leader_epoch) for partition, commit in commits.items()}


def _group_has_run(config: Config, saved: Checkpoint | None, survey: Survey) -> bool:
    """Whether the group has run, as far as that can be told without reading the lessons."""
    lessons = survey.ranges.get(TopicPartition(str(config.require_kafka().lessons), 0))
    remembered = LessonLog(config, saved.engine if saved else None).committed_group
    return remembered == config.consumer_group or (lessons is not None and lessons.has_expired)


def _wait_for_fresh_offsets(survey: Survey) -> None:
    now = time.monotonic()
    survey.hurry()
    while any(held.taken_at < now and survey.available(p) for p, held in survey.ranges.items()):
        survey.wait(POLL_SECONDS)


def _check_for_gaps(client: Client, survey: Survey, positions: Mapping[TopicPartition, Position]) -> None:
    ranges = survey.ranges
    gapless = {p: at for p, at in positions.items() if not find_gap(p, at, ranges[p])}
    with closing(with_retries(client.consumer)) as consumer:
        divergences = _try_reading(client, consumer, gapless, ranges) if gapless else {}
    # Without its leader epoch, a position past the end counts as a gap whatever the broker has said.
    found = (
        find_gap(p, at._replace(leader_epoch=None), ranges[p], divergences.get(p))
        for p, at in sorted(positions.items())
    )
    if gaps := list(filter(None, found)):
        require_consent(gaps)


def _try_reading(
    client: Client,
    consumer: Consumer,
    positions: Mapping[TopicPartition, Position],
    ranges: Mapping[TopicPartition, OffsetRange],
) -> Mapping[TopicPartition, int | None]:
    """Where logs were truncated. A broker tells that only to a consumer that reads on from its position."""
    with_retries(lambda: consumer.add(positions))
    refused: dict[TopicPartition, int | None] = {}
    deadlines = {
        p: time.monotonic() + (QUIET_SECONDS if at.offset == ranges[p].last_stable else REQUEST_TIMEOUT)
        for p, at in positions.items()
    }
    while any(time.monotonic() < deadline for p, deadline in deadlines.items() if p not in refused):
        try:
            with suppress(RetriableError):
                for partition in consumer.poll(POLL_SECONDS, 1):
                    consumer.pause(partition)
                    deadlines.pop(partition, None)
        except InvalidOffsetError as error:
            refused = {**error.refused, **refused}
        except UnreadableBatchError as error:
            require_consent([gap_of(error, client, ranges[error.partition].high_watermark)])
            consumer.remove([error.partition])
            deadlines.pop(error.partition, None)
    return refused


def _files(config: Config, files: FileSettings) -> Iterator[str]:
    for key, access in (("events", os.R_OK), ("predictions", os.W_OK), ("dead_letters", os.W_OK)):
        path: Path = getattr(files, key)
        if path == Path("-"):
            yield f"{key}: standard {'input' if key == 'events' else 'output'}"
        elif not path.parent.is_dir():
            raise ConfigError(f"files.{key}: there is no folder {path.parent}")
        elif path.is_dir() or not os.access(path if path.exists() else path.parent, access):
            raise ConfigError(f"files.{key}: cannot {'read' if key == 'events' else 'write to'} {path}")
        else:
            yield f"{key}: {path}{'' if path.exists() else ', which does not exist yet'}"
