import pytest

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
