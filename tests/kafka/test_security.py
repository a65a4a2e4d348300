"""One spelling of the TLS and SASL options serves both clients."""

import shutil
from argparse import Namespace

import pytest

from streamcost.cli import check, feed
from streamcost.errors import TransportError
from streamcost.kafka import survey
from streamcost.kafka.clients import base
from streamcost.kafka.clients.kafka_python import client as python_client
from tests.support.daemon import write_config
from tests.support.gateway import gateway, make_certificate

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    return (*make_certificate(tmp_path_factory.mktemp("tls")), "scorer", "hush-hush")


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(survey, "PATIENCE", 4)
    monkeypatch.setattr(base, "REQUEST_TIMEOUT", 1.5)
    monkeypatch.setitem(python_client._DEFAULTS, "bootstrap_timeout_ms", 1500)


def secured(kafka, address, certificate, password):
    options = {
        "security_protocol": "SASL_SSL",
        "ssl_cafile": str(certificate),
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "scorer",
        "sasl_plain_password": password,
    }
    return kafka | {"brokers": address, "options": kafka["options"] | options}


def test_records_pass_through_tls_and_sasl(faulty, client, credentials, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "hush-hush")
    kafka = faulty.kafka_section(client=client)
    (tmp_path / "events.jsonl").write_text('{"id": 1}\n')
    with gateway(faulty, *credentials) as address:
        config = write_config(tmp_path, kafka=secured(kafka, address, credentials[0], "${KAFKA_PASSWORD}"))
        feed.main(Namespace(config=config, file=tmp_path / "events.jsonl", topic=kafka["events"]))
    assert faulty.read(kafka["events"]) == [{"id": 1}]


@pytest.mark.usefixtures("_impatient")
def test_a_wrong_password_is_named_but_not_shown(faulty, client, credentials, tmp_path):
    kafka = faulty.kafka_section(client=client)
    with gateway(faulty, *credentials) as address:
        config = write_config(tmp_path, kafka=secured(kafka, address, credentials[0], "guesswork"))
        with pytest.raises(TransportError, match=r"Kafka refused.*wrong password") as refusal:
            check.main(Namespace(config=config))
    assert "guesswork" not in str(refusal.value)


@pytest.mark.usefixtures("_impatient")
def test_an_untrusted_certificate_is_named(faulty, client, credentials, tmp_path):
    kafka = faulty.kafka_section(client=client)
    with gateway(faulty, *credentials) as address:
        config = write_config(
            tmp_path, kafka=secured(kafka, address, make_certificate(tmp_path)[0], "hush-hush")
        )
        with pytest.raises(TransportError, match="certificate verify failed"):
            check.main(Namespace(config=config))
