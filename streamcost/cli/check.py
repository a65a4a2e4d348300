"""streamcost check: validate a config, and reach what it names."""

import argparse
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from streamcost.config import Config, load_config
from streamcost.config.settings import FileSettings
from streamcost.errors import ConfigError
from streamcost.files.transport import FileTransport
from streamcost.kafka.clients import client_for
from streamcost.kafka.group import check_partitions
from streamcost.kafka.survey import survey_of


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    print(f"{arguments.config} is valid")
    if config.kafka is not None:
        print(*_topics(config), sep="\n")
    if config.files is not None:
        print(*_files(config, config.files), sep="\n")


def _topics(config: Config) -> Iterator[str]:
    with closing(survey_of(client_for(config), config)) as survey:
        survey.insist()
    check_partitions(config, survey.topics)
    for topic in survey.topics:
        size = len(survey.partitions(topic))
        line = f"topic {topic}: {size} partition{'s' * (size != 1)}"
        if inputs := [held for partition, held in survey.ranges.items() if partition.topic == topic]:
            line += f", about {sum(held.high_watermark - held.start for held in inputs):,} records"
        yield line


def _files(config: Config, files: FileSettings) -> Iterator[str]:
    FileTransport(config, files)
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
