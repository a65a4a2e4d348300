import socket
import sys

import pytest
from kafka import KafkaConsumer, KafkaProducer

from streamcost.config import parse_config
from streamcost.errors import ConfigError
from streamcost.kafka.clients import client_for
from tests.support.daemon import as_toml


def make(client, options, **settings):
    topics = {"events": "a", "predictions": "b", "dead_letters": "c"}
    return client_for(
        parse_config(as_toml({"kafka": topics | settings | {"client": client, "options": options}}))
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"acks": 1}, "acks cannot be changed"),
        ({"enable": {"auto": {"commit": True}}}, "enable.auto.commit cannot be changed"),
        ({"isolation_level": "read_uncommitted"}, "isolation_level cannot be changed"),
        ({"group": {"protocol": "consumer"}}, "group.protocol cannot be changed"),
        ({"lingre_ms": 5}, "lingre.ms"),
        ({"request_timeout_ms": "soon"}, "request.timeout.ms"),
        ({"security_protocol": "TLS"}, "security.protocol"),
        ({"ssl_cafile": "absent.pem"}, "there is no file .*absent.pem"),
        (
            {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_plain_password": "hush"},
            "username",
        ),
    ],
)
def test_a_bad_option_is_refused_by_name_before_any_connection(client, options, named):
    with pytest.raises(ConfigError, match=named) as refusal:
        make(client, options)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("brokers", ["kafka", "PLAINTEXT://kafka:9092", "kafka:9092,", "kafka:port"])
def test_a_broker_needs_a_host_and_a_port(client, brokers):
    with pytest.raises(ConfigError, match=r"kafka\.brokers"):
        make(client, {}, brokers=brokers)


@pytest.mark.parametrize(("mechanism", "extra"), [("AWS_MSK_IAM", "msk"), ("GSSAPI", "kerberos")])
def test_a_mechanism_whose_package_is_missing_names_its_extra(client, mechanism, extra, monkeypatch):
    for package in ("botocore", "gssapi"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ConfigError, match=rf"streamcost\[{extra}\]") as refusal:
        make(client, {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism})
    assert ('kafka.client = "kafka-python"' in str(refusal.value)) == (client == "confluent")


def test_hostname_is_known_though_no_variable_holds_it(client, monkeypatch):
    monkeypatch.delenv("HOSTNAME", raising=False)
    with pytest.raises(ConfigError, match=f"'{socket.gethostname()}!' may hold only"):
        make(client, {"group_instance_id": "${HOSTNAME}!"})
    make(client, {"group_instance_id": "${HOSTNAME}"})


def test_every_option_of_kafka_python_is_taken_by_confluent_or_refused_with_a_reason(faulty):
    examples = {"api_version": [2, 3], "compression_type": "gzip", "consumer_timeout_ms": 1, "retries": 10}
    examples |= dict.fromkeys(["receive_buffer_bytes", "send_buffer_bytes"], 65_536)
    examples |= dict.fromkeys(["ssl_cafile", "ssl_certfile", "ssl_crlfile", "ssl_keyfile"], __file__)
    reasons = ("cannot be changed", "takes a Python object", 'needs kafka.client = "kafka-python"')
    refusals = {}
    for name, default in (KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG).items():
        value = examples.get(name, default if isinstance(default, int | float | str) else "text")
        try:
            client = make("confluent", {name: value}, brokers=faulty.address)
            for build in (client.consumer, client.admin, client.group_member):
                build().close()
        except ConfigError as error:
            refusals[name] = str(error)
    assert [text for text in refusals.values() if not any(reason in text for reason in reasons)] == []
    assert all(f"kafka.options.{name}" in text for name, text in refusals.items())
