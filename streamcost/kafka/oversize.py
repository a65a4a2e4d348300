"""Shortens the predictions and dead letters that are too large for Kafka, so that they stop nothing."""

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from streamcost.events.records import DeadLetter
from streamcost.kafka.clients.base import Message

_SHORTEST_TEXT = 64
"""A dead letter's `record` and `detail` are not cut below so many characters."""

_encode = msgspec.json.Encoder().encode
_members_of = msgspec.json.Decoder(dict[str, Raw]).decode


def shortened_prediction(message: Message, limit: int) -> tuple[Message | None, DeadLetter] | None:
    """The prediction without its largest parts, and a dead letter that names them.

    The letter comes alone where the id is what is too large. The result is None where nothing that came
    from the event is to blame: the topic then takes no prediction at all.
    """
    prediction, left_out = _Prediction(message), []
    parts = prediction.optional_parts()
    for part in sorted(parts, key=parts.__getitem__, reverse=True):
        if prediction.message().size <= limit:
            break
        prediction.leave_out(*part)
        left_out.append(f"{_described(*part)} ({parts[part]:,} bytes)")
    if left_out:
        shorter, outcome = prediction.message(), f"published without {', '.join(left_out)}"
    elif 2 * len(prediction.id) > len(message.value or b""):
        shorter, outcome = None, f"not published: its id has {len(prediction.id):,} bytes"
    else:
        return None
    detail = f"the prediction was too large for {message.topic!r}, and was {outcome}"
    return shorter, DeadLetter("prediction_too_large", detail, message.source, "")


def shortened_letter(message: Message, limit: int) -> Message | None:
    """The dead letter with less of its record, and at last less of its detail. None if nothing can go."""
    letter = msgspec.json.decode(message.value or b"", type=DeadLetter)
    while (shorter := message._replace(value=_encode(letter))).size > limit:
        if len(letter.record) > _SHORTEST_TEXT:
            letter = replace(letter, record=_cut(letter.record))
        elif len(letter.detail) > _SHORTEST_TEXT:
            letter = replace(letter, detail=_cut(letter.detail))
        else:
            break
    return shorter if shorter.size < message.size else None


def _described(kind: str, name: str) -> str:
    if not name:
        return f"the {kind}"
    return f"the reasons for {name!r}" if kind == "reasons" else f"the {kind} {name!r}"


def _cut(text: str) -> str:
    return text[: max(len(text) // 4, _SHORTEST_TEXT - 1)] + "…"


class _Prediction:
    """A prediction's message, taken apart. What stays in it keeps its exact bytes."""

    def __init__(self, message: Message) -> None:
        self._message, self._members = message, _members_of(message.value or b"")
        self._fields = _members_of(self._members.get("fields", b"{}"))
        tags = _members_of(self._members.get("tags", b"{}"))
        self._tags = {name: _members_of(tag) for name, tag in tags.items()}
        self.id = str(msgspec.json.decode(self._members["id"])).encode()

    def optional_parts(self) -> dict[tuple[str, str], int]:
        """The size of each part that can be left out, by its kind and name."""
        sizes = {("field", name): len(value) for name, value in self._fields.items()}
        for name, value in self._message.headers:
            sizes["header", name] = sizes.get(("header", name), 0) + len(name) + len(value or b"")
        if len(key := self._message.key or b"") > len(self.id):
            sizes["key", ""] = len(key)
        if len(reasons := self._members["reasons"]) > len(b"[]"):
            sizes["reasons", ""] = len(reasons)
        for name, tag in self._tags.items():
            if "reasons" in tag:
                sizes["reasons", name] = len(tag["reasons"])
        return sizes

    def leave_out(self, kind: str, name: str) -> None:
        if kind == "field":
            del self._fields[name]
            self._members["fields"] = Raw(_encode(self._fields))
        elif kind == "header":
            headers = [header for header in self._message.headers if header[0] != name]
            self._message = self._message._replace(headers=headers)
        elif kind == "key":
            self._message = self._message._replace(key=self.id)
        elif name:
            del self._tags[name]["reasons"]
            self._members["tags"] = Raw(_encode(self._tags))
        else:
            self._members["reasons"] = Raw(b"[]")

    def message(self) -> Message:
        return self._message._replace(value=_encode(self._members))
