"""streamcost resend: send the records of dead letters to their topics again, byte for byte."""

import argparse
import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import msgspec

from streamcost.cli.feed import wait_for_kafka
from streamcost.cli.options import stream_time
from streamcost.config import Config, load_config
from streamcost.config.names import suggestion
from streamcost.errors import ConfigError, TransportError
from streamcost.events.records import REASONS, DeadLetter, Record
from streamcost.kafka.backlog import NoBacklog
from streamcost.kafka.clients import client_for
from streamcost.kafka.clients.base import Client, Message, Position
from streamcost.kafka.gaps import warn_only
from streamcost.kafka.reader import Reader
from streamcost.kafka.survey import Survey
from streamcost.kafka.writer import Writer

log = logging.getLogger(__name__)

RESENT_HEADER = "streamcost-resent"
"""Holds the record's first position. If it fails again, its letters can thus be told to be of one record."""
POLL_SECONDS = 0.2

_decode = msgspec.json.Decoder(DeadLetter).decode


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    kafka, client = config.require_kafka(), client_for(config)
    since = -math.inf if arguments.since is None else stream_time("--since", arguments.since, config)
    for reason in set(arguments.reason).difference(REASONS):
        raise ConfigError(f"--reason: no dead letter has the reason {reason!r}{suggestion(reason, REASONS)}")
    sent, left_out = Counter[str](), Counter[str]()
    with (
        closing(Survey(client, kafka, [kafka.dead_letters], _input_topics(config))) as survey,
        closing(Writer(client)) as writer,
    ):
        survey.insist()
        records = (record for record in _read_to_end(client, survey) if (record.timestamp or 0) >= since)
        for letter in _distinct_letters(records, arguments.reason, left_out):
            message = _message_of(letter)
            if message.topic not in _input_topics(config):
                left_out["from a topic that this config does not read"] += 1
            elif letter.original is None:
                left_out["without the original, which was private, empty or too large"] += 1
            else:
                sent[message.topic] += 1
                if not arguments.dry_run:
                    writer.send([message])
                    wait_for_kafka(writer.has_room, survey)
        if not arguments.dry_run:
            wait_for_kafka(writer.flush, survey)
    for topic, count in (sent or {kafka.events: 0}).items():
        print(f"{'would send' if arguments.dry_run else 'sent'} {count:,} to {topic}")
    for cause, count in left_out.items():
        log.warning("left out %s %s", f"{count:,}", cause)


def _input_topics(config: Config) -> list[str]:
    return [config.require_kafka().events, *config.label_topics]


def _read_to_end(client: Client, survey: Survey) -> Iterator[Record]:
    """To the end as it is now, since a record that fails again adds a letter."""
    ranges = survey.ranges
    ends = {str(partition): held.last_stable for partition, held in ranges.items()}
    partitions = survey.partitions(*{partition.topic for partition in ranges})
    with closing(Reader(client, survey, NoBacklog(), warn_only)) as reader:
        reader.add({partition: Position(held.start) for partition, held in ranges.items()})
        while True:
            for partition in (p for p in partitions if str(p) not in ends or not survey.available(p)):
                raise TransportError(f"{partition} has no leader that answers, so not every letter was sent")
            if all(at.offset >= ends[str(partition)] for partition, at in reader.positions().items()):
                return
            yield from (record for record in reader.poll(POLL_SECONDS) if record.offset < ends[record.source])


def _distinct_letters(
    records: Iterator[Record], reasons: list[str], left_out: Counter[str]
) -> Iterator[DeadLetter]:
    """One for each record. A crash of the daemon can repeat a letter, and so can an earlier resend."""
    seen = set()
    for record in records:
        try:
            letter = _decode(record.value if isinstance(record.value, bytes) else b"")
        except ValueError:
            left_out["that are no dead letters"] += 1
            continue
        if (not reasons or letter.reason in reasons) and (origin := _origin(letter)) not in seen:
            seen.add(origin)
            yield letter


def _origin(letter: DeadLetter) -> bytes:
    return dict(letter.headers).get(RESENT_HEADER) or letter.source.encode()


def _message_of(letter: DeadLetter) -> Message:
    headers = [header for header in letter.headers if header[0] != RESENT_HEADER]
    return Message(
        letter.source.rpartition("[")[0],
        letter.key,
        letter.original,
        [*headers, (RESENT_HEADER, _origin(letter))],
        None if letter.timestamp is None else round(letter.timestamp * 1000),
    )
