"""Decides how much of a field's value may be shown. All code that shows or sends a value asks `Privacy`."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical, is_within
from streamcost.config.settings import Config
from streamcost.masking.names import Hint, hint_of
from streamcost.masking.text import masked, masked_value

HIDDEN = "(private)"
ENCODED = "(withheld: JSON in base64)"

_WRAPPERS = re.compile(r"^(?:(?:payload|after|before|data)\.)+")
"""Where Kafka Connect, Debezium and CloudEvents put a record's own fields."""
_JSON_IN_BASE64 = re.compile(r"\s*(?:eyJ|eyAi|ewo|ew0K|W3si)[\w+/=.-]{12,}\s*")
_MAY_HOLD_A_RECORD = re.compile(r'\0\s*(?:[{["]|eyJ|eyAi|ew[o0]|W3si)')
NAMING_KEYS = ("name", "key", "field")
"""Beside a "value", as in {"name": "cvv", "value": "123"}, each of these says what that is."""


class Privacy:
    """A config's rules for showing values. `field in privacy` says whether a field is private.

    A private field's value is never shown. That of a field in `event.public` or `output.copy` is shown as it
    is, and any other with its personal data masked.
    """

    def __init__(self, config: Config) -> None:
        lineage, stated = Lineage(config), set(map(canonical, config.event.private))
        made = {name for name in lineage.formulas if is_within(name, stated)}
        # A dead letter shows the record as it came, so what a private field is made from is private too.
        names = lineage.with_products(lineage.with_inputs(stated | made))
        self._paths = [_WRAPPERS.sub("", name).split(".") for name in names]
        for timed in (config.event, *config.labels.sources):
            if any(field in self for field in timed.time_fields):
                self._paths.append(canonical(timed.time_name).split("."))
        last_names = "|".join(re.escape(path[-1]).replace("_", r"[_\s]") for path in self._paths)
        self._mention = re.compile(rf"""\b(?:{last_names})["'\\\s]{{0,9}}[:=>]""", re.IGNORECASE)
        self._public = frozenset(map(canonical, [*config.event.public, *config.output.copy]))
        ids = filter(None, [config.event.id, *(source.id for source in config.labels.sources)])
        self._ids = lineage.with_inputs(map(canonical, ids))

    def __bool__(self) -> bool:
        """Whether any field is private."""
        return bool(self._paths)

    def __contains__(self, field: str) -> bool:
        """Whether a field is private. Naming an object names every field in it, under any wrapper."""
        return any(_is_among(path, canonical(field).split(".")) for path in self._paths)

    def is_public(self, field: str) -> bool:
        """Whether the field's values are shown as they are."""
        is_named = bool(self._public) and is_within(canonical(field), self._public)
        return is_named and field not in self and hint_of(field) is not Hint.CODE

    def shown(self, field: str, value: Any) -> Any:
        """A field's value as it may be shown. With no name for the field, the value is a whole record.

        >>> Privacy(Config()).shown("", {"card": {"number": 4111111111111111, "cvv": "123"}, "amount": 5})
        {'card': {'number': '****1111', 'cvv': '***'}, 'amount': 5}
        """
        if field in self:
            return HIDDEN
        if isinstance(value, Mapping):
            return self._shown_object(field, value)
        if isinstance(value, list | tuple):
            return [self.shown(field, item) for item in value]
        if self.is_public(field):
            return value
        if isinstance(value, str):
            return self._shown_string(field, value)
        return masked_value(value, self._hint(field))

    def changes_none(self, field: str, texts: Collection[str]) -> bool:
        """A quick test that `shown` would leave each of these strings as it is. It may err towards False."""
        joined, hint = "\0".join(["", *texts, ""]), self._hint(field)
        if field in self or hint is Hint.CODE or _MAY_HOLD_A_RECORD.search(joined):
            return False
        return not (self and self._mention.search(joined)) and masked(joined, hint) == joined

    def _shown_object(self, field: str, fields: Mapping[Any, Any]) -> dict[str, Any]:
        prefix = f"{field}." if field else ""
        paths = {name: f"{prefix}{name}" for name in fields}
        if "value" in fields:
            names = (fields[key] for key in NAMING_KEYS if isinstance(fields.get(key), str))
            paths["value"] = prefix + next(names, "value")
        return {masked(str(name)): self.shown(paths[name], item) for name, item in fields.items()}

    def _shown_string(self, field: str, text: str) -> Any:
        """Mask a string, which may hold a whole record: as JSON, in base64, or as "name=value"."""
        if text.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError, RecursionError):
                # Written anew even if nothing is masked, since the first of two equal names is not looked at.
                return json.dumps(self.shown(field, json.loads(text)), ensure_ascii=False)
        if _JSON_IN_BASE64.fullmatch(text):
            return ENCODED
        if self and self._mention.search(text):
            return HIDDEN
        return masked_value(text, self._hint(field))

    def _hint(self, field: str) -> Hint:
        hint = hint_of(field)
        return Hint.SERIAL if hint is Hint.NONE and canonical(field) in self._ids else hint


def _is_among(path: list[str], longer: list[str]) -> bool:
    """Whether the parts of one nested name occur in another, in their order."""
    rest = iter(longer)
    return all(part in rest for part in path)
