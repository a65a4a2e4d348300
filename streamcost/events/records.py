"""Input records before they are decoded, and the predictions and dead letters that come out."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec import UNSET, Struct, UnsetType

from streamcost.config.settings import PASS, LabelSource

Reason = Literal[
    "bad_avro", "bad_cost", "bad_encoding", "bad_id", "bad_json", "bad_label", "bad_protobuf", "bad_row",
    "bad_schema", "bad_time", "empty", "internal_error", "no_features", "not_an_object", "not_json",
    "prediction_too_large", "too_deep", "too_large", "too_many_fields", "unknown_schema",
]  # fmt: skip
"""Why a record became a dead letter. The reasons for a flag are each a `Cause`."""
REASONS: tuple[Reason, ...] = get_args(Reason)

EventId = str | int | float
Fields = dict[str, Any]
Headers = Sequence[tuple[str, bytes | None]]
ASKED = ("streamcost-asked", b"1")
"""The header of an event that came through POST /events. Part of the state format."""
LABEL_SOURCE = "@source"
"""Among events, a record with this field is a label of the source that it names. Part of the state format."""
FILE, FOLDER = "@file", "@folder"
"""Where a mail was kept. That often gives its label away, so these are features only if listed as such."""
OWN_LAYOUT = LabelSource(topic="http")
"""The source of the labels that came through POST /labels with the field names of [event]."""
DESK = LabelSource(topic="desk", id="id", label="label", kind="verdict")
"""The source of the review desk's verdicts. Its field names are the same under every config."""
WITHDRAWN, FORGET = "@withdrawn", "@forget"
"""In a record of the desk: it takes the event's verdict back; it is a request to the desks alone."""


class Unreadable(Struct, frozen=True):
    """A placeholder for a record that cannot be read, such as a CSV row with a cell too many."""

    reason: Reason
    detail: str
    text: str


class Record(Struct, gc=False):
    """One input record: JSON as bytes, or fields that a file's reader has already split."""

    source: str
    """A partition such as "payments[0]", or a file's name."""
    offset: int
    """The Kafka offset; in a file, the count of records before this one."""
    value: bytes | Fields | Unreadable | None
    timestamp: float | None = None
    """The Kafka timestamp, in epoch seconds. None in a file, and where the producer set none."""
    labels: LabelSource | None = None
    """The label source, set where every record of the topic or file is a label."""
    in_kafka: bool = False
    headers: Headers | None = None
    key: bytes | Fields | str | int | None = None
    """The Kafka key: its bytes, or what they hold if they were written with a schema."""
    original: bytes | None = None
    """The bytes in Kafka, where `value` was decoded from them by a schema."""
    original_key: bytes | None = None
    """The key's bytes in Kafka, where `key` was decoded from them by a schema."""

    @property
    def position(self) -> str:
        return f"{self.source}@{self.offset}"


class Cause(Struct, omit_defaults=True, gc=False):
    """One of a flag's `reasons`: a field, or a word or part in one, and how far it raised the log-odds."""

    field: str
    effect: float
    value: Any = None
    word: str | None = None
    text: str | None = None
    """A sentence, where the field's value alone does not say what is wrong with it."""


class TagPrediction(Struct, omit_defaults=True, gc=False):
    """The decision on one of an event's tags."""

    flag: bool
    probability: float
    expected_saving: float
    ready: bool
    decided_by: str
    reasons: tuple[Cause, ...] = ()


class Prediction(Struct, gc=False):
    """The decision on one event, as it is published."""

    id: EventId
    flag: bool
    probability: float
    expected_saving: float
    ready: bool
    decided_by: str
    model_version: int
    audit: bool
    name: str
    reasons: tuple[Cause, ...] = ()
    action: str = PASS
    time: float | None = None
    config: str = ""
    ask: bool = False
    rule: str | UnsetType = UNSET
    fields: Fields | UnsetType = UNSET
    probabilities: dict[str, float] | UnsetType = UNSET
    """With `[classes]`: those of the likeliest, by name."""
    tags: dict[str, TagPrediction] | UnsetType = UNSET

    @property
    def causes(self) -> list[Cause]:
        """All reasons in it: its own, or those of each of its tags."""
        return (
            [cause for tag in self.tags.values() for cause in tag.reasons] if self.tags else [*self.reasons]
        )


class DeadLetter(Struct, omit_defaults=True, gc=False):
    """The published report of a record that could not be used, with the reason."""

    reason: Reason | Literal["skipped"]
    """Why the record was not used. Only a request's answer is "skipped": a stream just counts those."""
    detail: str
    source: str
    record: str
    """The record as text, masked and maybe cut short. The record itself is at `source`."""
    timestamp: float | None = None
    """The Kafka timestamp, by which `resend` knows that the record at `source` is still the same."""
