"""Loads and validates a config, from TOML or a dict. An error names the key that is at fault."""

import datetime
import os
import re
import socket
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from streamcost.config.classes import CostTable
from streamcost.config.conflicts import conflicts
from streamcost.config.duration import Duration, Span
from streamcost.config.expression import Expression, FieldOrExpression
from streamcost.config.lists import ValueList, values_in_file
from streamcost.config.names import suggestion
from streamcost.config.settings import Config
from streamcost.errors import ConfigError

_Value = TypeVar("_Value")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TOML_WORDS = {" | null": "", "`object`": "a table", "`array`": "a list", "`str`": "a string"}


def load_config(path: Path) -> Config:
    try:
        return parse_config(_decode(path.read_bytes()), folder=path.parent)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}") from error
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error


def parse_config(text: str, folder: Path = Path()) -> Config:
    """Validate a config whose relative paths start at `folder`."""
    try:
        return config_of(tomllib.loads(text), folder)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}{_pasted_character(text, str(error))}") from error


def _pasted_character(text: str, error: str) -> str:
    """A hint if TOML's error is at a character that only looks right, as one copied from a web page."""
    if place := re.search(r"at line (\d+), column (\d+)", error):
        line, column = map(int, place.groups())
        if not (character := text.split("\n")[line - 1][column - 1 : column]).isascii():
            return f"; it has a {unicodedata.name(character, repr(character)).lower()} there"
    return ""


def config_of(settings: Mapping[str, Any], folder: Path = Path()) -> Config:
    """Validate a config that is given as a dict of its tables."""
    try:
        document = _resolved(settings, inspect.type_info(Config), key="")
        config = msgspec.convert(document, Config, dec_hook=partial(_custom_value, folder))
    except msgspec.ValidationError as error:
        raise ConfigError(_reworded(str(error))) from error
    for conflict in conflicts(config):
        raise ConfigError(conflict)
    return _anchored(config, folder)


def _decode(content: bytes) -> str:
    """The text of a file in UTF-8, or in an encoding that Windows editors save."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        # Only now: charset-normalizer takes some valid UTF-8, such as "12,50€", for Windows-1252.
        from charset_normalizer import from_bytes

        # The default threshold is meant for prose, and rejects short texts with symbols in them.
        match = from_bytes(content, cp_isolation=["utf_16", "cp1252"], threshold=float("inf")).best()
        if match is None:
            raise ConfigError("not text in UTF-8, UTF-16 or Windows-1252") from None
        text = str(match)
    return re.sub(r"\r\n?", "\n", text)


def _resolved(value: Any, expected: inspect.Type | None, key: str) -> Any:
    """Fill in ${NAME}, and refuse unknown keys and choices, with a hint that msgspec would not give."""
    options = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    if hasattr(value, "tolist"):  # Settings given in Python may hold NumPy's numbers, or a frame's columns.
        value = value.tolist()
    match value:
        case Mapping():
            struct = next((option for option in options if isinstance(option, inspect.StructType)), None)
            known = {field.name: field.type for field in struct.fields} if struct else {}
            prefix = f"{key}." if key else ""
            for name in value:
                if not isinstance(name, str):
                    raise ConfigError(f"the key {prefix}{name!r} is not a string")
                if struct and name not in known:
                    raise ConfigError(f"unknown key {prefix + name!r}{suggestion(name, known)}")
            entry_type = getattr(options[0], "value_type", None)
            return {
                name: _resolved(item, known.get(name, entry_type), prefix + name)
                for name, item in value.items()
            }
        case list() | tuple():
            item_type = getattr(options[0], "item_type", None)
            return [_resolved(item, item_type, key) for item in value]
        case str():
            text = _VARIABLE.sub(lambda match: _environment(match[1], key), value)
            for option in options:
                if isinstance(option, inspect.LiteralType) and text not in option.values:
                    choices = ", ".join(map(repr, option.values))
                    raise ConfigError(f"{key}: {text!r} is not one of {choices}")
            return text
        case datetime.date():
            return value.isoformat()
    return value


def _environment(name: str, key: str) -> str:
    if name == "HOSTNAME" and name not in os.environ:  # Shells and systemd do not export it.
        return socket.gethostname()
    if name not in os.environ:
        raise ConfigError(f"{key}: the environment variable {name} is not set")
    return os.environ[name]


def _custom_value(folder: Path, kind: type, value: Any) -> object:
    if isinstance(value, kind):
        return value
    if kind is Duration:
        return Duration.parse(value)
    if kind is Span:
        return Span.parse(value)
    if kind in (Expression, FieldOrExpression):
        return kind(value)
    if kind is ValueList:
        return _value_list(value, folder)
    if kind is CostTable and isinstance(value, Mapping):
        return CostTable.of_tables(value)
    if not isinstance(value, str) or not value:
        raise ValueError(f"{value!r} is not a path")
    return (
        _from_file(folder / Path(value).expanduser(), CostTable.parse) if kind is CostTable else Path(value)
    )


def _value_list(source: object, folder: Path) -> ValueList:
    if isinstance(source, list) and all(isinstance(value, str | int | float) for value in source):
        return ValueList(source)
    if not isinstance(source, str) or not source:
        raise ValueError(
            "a list is the path of a file with one value a line, or a list of strings and numbers"
        )
    path = folder / Path(source).expanduser()
    is_export = path.suffix.lower() in (".csv", ".tsv")
    return _from_file(path, lambda text: ValueList(values_in_file(text, is_export=is_export)))


def _from_file(path: Path, read: Callable[[str], _Value]) -> _Value:
    """Read the text of a file that the config names. A ValueError then names the file."""
    try:
        text = _decode(path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except ConfigError as error:
        raise ValueError(f"{path} is {error}") from None
    try:
        return read(text)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def _reworded(message: str) -> str:
    problem, _, key = message.rpartition(" - at `$.")
    for theirs, ours in _TOML_WORDS.items():
        problem = problem.replace(theirs, ours)
    problem = problem.replace("Object missing required field", "needs the key")
    return f"{key.rstrip('`')}: {problem[:1].lower()}{problem[1:]}" if problem else message


def _anchored(config: Config, folder: Path) -> Config:
    def anchor(path: Path) -> Path:
        return path if path == Path("-") else folder / path.expanduser()

    files = config.files
    if files is not None:
        files = replace(files, **{key: anchor(getattr(files, key)) for key in files.__struct_fields__})
    if cafile := config.input.schema_registry_cafile:
        config = replace(config, input=replace(config.input, schema_registry_cafile=anchor(cafile)))
    if (name := config.model.embeddings) and (local := anchor(Path(name))).is_dir():
        config = replace(config, model=replace(config.model, embeddings=str(local.absolute())))
    if config.desk and config.desk.dir:
        config = replace(config, desk=replace(config.desk, dir=anchor(config.desk.dir)))
    return replace(config, files=files, state=replace(config.state, dir=anchor(config.state.dir)))
