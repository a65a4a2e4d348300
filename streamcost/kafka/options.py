"""[kafka.options]: spelt as in kafka-python for both clients, or as in librdkafka for confluent."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamcost.config.names import suggestion
from streamcost.config.settings import KafkaSettings
from streamcost.errors import ConfigError

# The delivery guarantees rest on these, or another key of the config sets them.
_RESERVED = frozenset({
    "acks", "allow_auto_create_topics", "auto_offset_reset", "bootstrap_servers",
    "delivery_report_only_error", "enable_auto_commit", "enable_idempotence", "enable_partition_eof",
    "group_id", "key_deserializer", "key_serializer", "metadata_broker_list",
    "partition_assignment_strategy", "partitioner", "request_required_acks", "transactional_id",
    "value_deserializer", "value_serializer",
})  # fmt: skip

_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile")

_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "AWS_MSK_IAM"),
}

# Every other name differs only in having dots for underscores.
_LIBRDKAFKA_NAMES = {
    "fetch_max_wait_ms": "fetch.wait.max.ms",
    "max_request_size": "message.max.bytes",
    "sasl_plain_password": "sasl.password",
    "sasl_plain_username": "sasl.username",
    "ssl_cafile": "ssl.ca.location",
    "ssl_certfile": "ssl.certificate.location",
    "ssl_ciphers": "ssl.cipher.suites",
    "ssl_crlfile": "ssl.crl.location",
    "ssl_keyfile": "ssl.key.location",
    "ssl_password": "ssl.key.password",
}


def broker_list(settings: KafkaSettings) -> list[str]:
    text = settings.brokers if isinstance(settings.brokers, str) else ",".join(settings.brokers)
    brokers = [broker.strip() for broker in text.split(",")]
    for broker in brokers:
        host, _, port = broker.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
            raise ConfigError(f'kafka.brokers: {broker!r} is not a host and port such as "localhost:9092"')
    return brokers


def checked_options(settings: KafkaSettings) -> dict[str, Any]:
    options = dict(_flattened(settings.options))
    for name, value in options.items():
        if name.replace(".", "_") in _RESERVED:
            raise ConfigError(f"kafka.options.{name} cannot be changed: streamcost sets it itself")
        if name in _FILES and not Path(str(value)).is_file():
            raise ConfigError(f"kafka.options.{name}: there is no file {Path(str(value)).absolute()}")
    return options


def for_kafka_python(options: dict[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """The library finds a wrong value only on its own thread, where it looks like a broker that is away."""
    for name, value in options.items():
        key = f"kafka.options.{name}"
        if name not in known:
            raise ConfigError(f"{key} is not an option of kafka-python{suggestion(name, known)}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ConfigError(f"{key}: {value!r} is not one of {', '.join(_CHOICES[name])}")
        if isinstance(known[name], int | float) and not isinstance(value, int | float):
            raise ConfigError(
                f"{key} needs {'true or false' if isinstance(known[name], bool) else 'a number'}"
            )
    if options.get("security_protocol", "").startswith("SASL"):
        by_password = options.get("sasl_mechanism", "").startswith(("PLAIN", "SCRAM"))
        for name in ("sasl_plain_username", "sasl_plain_password") if by_password else ("sasl_mechanism",):
            if not isinstance(options.get(name), str):
                raise ConfigError(f"kafka.options.{name} must be set to a string for SASL")
    match options.get("api_version"):
        case [int(), int()] | [int(), int(), int()] as version:
            return options | {"api_version": tuple(version)}
        case None:
            return options
    raise ConfigError("kafka.options.api_version needs a list of numbers such as [2, 3]")


def for_librdkafka(options: Mapping[str, Any]) -> dict[str, Any]:
    """
    >>> for_librdkafka({"sasl_plain_username": "me", "linger_ms": 5, "ssl_check_hostname": False})
    {'sasl.username': 'me', 'linger.ms': 5, 'ssl.endpoint.identification.algorithm': 'none'}
    """
    translated = {}
    for name, value in options.items():
        if name == "ssl_check_hostname":
            translated["ssl.endpoint.identification.algorithm"] = "https" if value else "none"
        elif name != "api_version":  # librdkafka always asks the broker.
            dotted = name if "." in name or name == "log_level" else name.replace("_", ".")
            translated[_LIBRDKAFKA_NAMES.get(name, dotted)] = value
    return translated


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `linger.ms = 5` as a table within the table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
