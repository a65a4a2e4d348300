"""Asks a schema registry for schemas, through Confluent's REST API."""

import base64
import ssl
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPSHandler, Request, build_opener
from uuid import UUID

import msgspec

from streamcost.config.settings import InputSettings
from streamcost.errors import ConfigError, TransportError

TIMEOUT_SECONDS = 10.0
_NOT_REGISTERED = (40401, 40402, 40403)
"""The registry's codes for no such subject, version and schema. Any other 404 may be a proxy's."""
_UNKNOWN_OPTION = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.NOT_IMPLEMENTED)

Answer = TypeVar("Answer")


class RegistryAway(TransportError):
    """It gave no usable answer. A daemon asks again."""


class _NotOffered(RegistryAway):
    """It does not understand the request."""


class NotRegistered(Exception):
    """The registry itself says that it has no such thing."""


class Reference(msgspec.Struct, frozen=True):
    name: str
    """What the schema calls it: a type in Avro, an imported file in Protobuf."""
    subject: str
    version: int


class Entry(msgspec.Struct):
    schema: str
    format: str | None = msgspec.field(name="schemaType", default=None)
    """Registries leave it out for Avro."""
    references: list[Reference] | None = None


class Schema(NamedTuple):
    format: str
    text: str
    imports: dict[str, str]
    """The texts of all that it refers to, by name, each after those that it needs itself."""


class _Failure(msgspec.Struct):
    error_code: int


class Registry:
    """Making one validates the settings and touches no network."""

    def __init__(self, settings: InputSettings) -> None:
        self.url = _checked_url(settings.schema_registry or "")
        self._authorization = _authorization(settings)
        self._opener = build_opener(HTTPSHandler(context=_tls_context(settings)))

    def subjects(self) -> list[str]:
        try:
            return self._get("subjects", list[str])
        except NotRegistered:
            return []

    def by_id(self, schema_id: int | UUID) -> Schema:
        return self._schema(f"schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}")

    def latest(self, subject: str) -> Schema:
        return self._schema(f"subjects/{quote(subject, safe='')}/versions/latest")

    def _schema(self, path: str) -> Schema:
        entry = self._entry(path)
        imports: dict[str, str] = {}
        if entry.format != "JSON":  # JSON is read without its schema.
            self._add_imports(entry.references or (), imports, set())
        return Schema(entry.format or "AVRO", entry.schema, imports)

    def _add_imports(self, references: Sequence[Reference], imports: dict[str, str], seen: set[str]) -> None:
        for reference in references:
            if reference.name in seen:
                continue
            seen.add(reference.name)
            # Old records may refer to a version that has been deleted since.
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            try:
                entry = self._entry(path)
            except NotRegistered:
                raise NotRegistered(f"version {reference.version} of {reference.subject!r}") from None
            self._add_imports(entry.references or (), imports, seen)
            imports[reference.name] = entry.schema

    def _entry(self, path: str) -> Entry:
        """Protobuf comes compiled where that is offered: protoc refuses some of Confluent's texts."""
        entry = self._get(path, Entry)
        if entry.format == "PROTOBUF":
            with suppress(_NotOffered):
                return self._get(f"{path}{'&' if '?' in path else '?'}format=serialized", Entry)
        return entry

    def _get(self, path: str, kind: type[Answer]) -> Answer:
        request = Request(f"{self.url}/{path}", headers={"Accept": "application/json"})
        if self._authorization:  # A redirect may lead to another host.
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            status, body = self._exchange(request)
        except (OSError, HTTPException, ValueError) as error:
            # What a server says is never quoted, since it could echo the credentials.
            cause = (
                getattr(error, "reason", error) if isinstance(error, OSError) else "its answer is not HTTP"
            )
            raise RegistryAway(f"cannot reach the schema registry at {self.url}: {cause}") from None
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise TransportError(
                f"the schema registry at {self.url} refused access (HTTP {status}); check "
                "input.schema_registry_username and input.schema_registry_password, and that user's rights"
            )
        try:
            if status == HTTPStatus.OK:
                return msgspec.json.decode(body, type=kind)
            if msgspec.json.decode(body, type=_Failure).error_code in _NOT_REGISTERED:
                raise NotRegistered
        except ValueError:
            pass
        problem = f"answers HTTP {status}"
        if status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            problem += ", but not as a registry does; check input.schema_registry"
        failure = _NotOffered if status in _UNKNOWN_OPTION else RegistryAway
        raise failure(f"the schema registry at {self.url} {problem}")

    def _exchange(self, request: Request) -> tuple[int, bytes]:
        try:
            response = self._opener.open(request, timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read()


def _checked_url(url: str) -> str:
    """No message quotes it, since a wrong one may hold a password."""
    if "@" in url:
        raise ConfigError(
            "input.schema_registry may not hold credentials; "
            "set input.schema_registry_username and input.schema_registry_password"
        )
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isascii() or not set(url).isdisjoint("?#, \t\r\n"):
        raise ConfigError('input.schema_registry needs one URL, such as "https://registry.example.com"')
    return url.rstrip("/")


def _authorization(settings: InputSettings) -> str | None:
    username, password = settings.schema_registry_username, settings.schema_registry_password
    if username is None and password is None:
        return None
    if username is None or password is None:
        raise ConfigError("input.schema_registry_username and input.schema_registry_password need each other")
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _tls_context(settings: InputSettings) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.schema_registry_cafile)
    except OSError as error:
        cause = "it holds no certificate in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(
            f"input.schema_registry_cafile: cannot use {settings.schema_registry_cafile}: {cause}"
        ) from None
