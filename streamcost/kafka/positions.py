"""Positions in Kafka as a checkpoint holds them. The keys are part of the state format."""

from collections.abc import Mapping
from typing import Any

from streamcost.kafka.clients.base import Position, TopicPartition


def saved_form(positions: Mapping[TopicPartition, Position]) -> dict[str, Any]:
    saved: dict[str, Any] = {}
    for partition, (offset, leader_epoch, topic_id) in positions.items():
        saved[str(partition)] = offset
        saved[f"{partition} log"] = {"offset": offset, "leader_epoch": leader_epoch, "topic_id": topic_id}
    return saved


def saved_position(saved: Mapping[str, Any], partition: TopicPartition, default: int) -> Position:
    offset, log = saved.get(str(partition), default), saved.get(f"{partition} log")
    # An earlier release moves the offset on, and leaves the entry beside it as it was.
    return Position(**log) if log and log["offset"] == offset else Position(offset)
