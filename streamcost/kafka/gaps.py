"""Offsets that Kafka no longer has. Skipping them loses records, so a person has to say yes."""

import logging
import os
from collections.abc import Callable, Mapping

from streamcost.kafka.client import Partition
from streamcost.kafka.survey import Extent
from streamcost.transport import TransportError

log = logging.getLogger(__name__)

CONSENT = "STREAMCOST_ACCEPT_GAPS"

Bridge = Callable[[Mapping[Partition, int], Extent], dict[Partition, int]]
"""Given the offsets that are next to be read, those to read from."""


def across_accepted_gaps(offsets: Mapping[Partition, int], extent: Extent) -> dict[Partition, int]:
    """The offsets to read from. Consent names each gap, so one that is left in place accepts no other."""
    gaps = _gaps(offsets, extent)
    places = [f"{partition}@{offsets[partition]}" for partition in gaps]
    if not set(places) <= {place.strip() for place in os.environ.get(CONSENT, "").split(",")}:
        raise TransportError(
            f"{'; '.join(gaps.values())}. To go on from the oldest record that is left, "
            f"run once with {CONSENT}='{','.join(places)}'"
        )
    return across_gaps(offsets, extent)


def across_gaps(offsets: Mapping[Partition, int], extent: Extent) -> dict[Partition, int]:
    gaps = _gaps(offsets, extent)
    for gap in gaps.values():
        log.warning("%s; going on from the oldest record that is left", gap)
    return {**offsets, **{partition: extent.beginnings[partition] for partition in gaps}}


def _gaps(offsets: Mapping[Partition, int], extent: Extent) -> dict[Partition, str]:
    gaps = {}
    for partition, offset in offsets.items():
        beginning, end = extent.beginnings[partition], extent.ends[partition]
        if offset < beginning:
            gaps[partition] = f"offsets {offset} to {beginning - 1} of {partition} are gone from Kafka"
        elif offset > end:
            gaps[partition] = (
                f"{partition} was read up to offset {offset}, but now ends at {end}, "
                "as if the topic had been made anew"
            )
    return gaps
