"""`streamcost check` as a user whom the broker's ACLs restrict."""

from argparse import Namespace
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from streamcost.cli import check
from streamcost.errors import ConfigError
from tests.support.apache_kafka.shared import CERTIFIED_USER
from tests.support.brokers import Broker
from tests.support.daemon import write_config


class Restricted:
    """A group's topics, and a user who may see them but do nothing else."""

    def __init__(self, listeners, client, folder):
        self._broker, self._folder = Broker(listeners["PLAINTEXT"]), folder
        certificates = Path(listeners["certificates"])
        self.names = self._broker.kafka_section(
            client=client, brokers=listeners["SSL"], lessons=self._broker.topic("lessons")
        ) | {"labels": self._broker.topic("labels")}
        self.names["options"] = {
            "security_protocol": "SSL",
            "ssl_cafile": str(certificates / "broker.pem"),
            "ssl_certfile": str(certificates / "client.pem"),
            "ssl_keyfile": str(certificates / "client.key"),
        }
        self.allow("DESCRIBE", "events", "labels", "predictions", "dead_letters", "lessons")

    def allow(self, operation, *roles):
        user = (f"User:{CERTIFIED_USER}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        kinds = {role: ResourceType.GROUP if role == "group" else ResourceType.TOPIC for role in roles}
        rules = [AclBinding(kinds[r], self.names[r], ResourcePatternType.LITERAL, *user) for r in roles]
        self._broker.administer("create_acls", *rules)
        self._broker.topic(
            "later"
        )  # The broker applies changes in order, so the rules hold once this exists.

    def create_group(self):
        with self._broker.consumer(self.names["group"]) as consumer:
            consumer.commit(offsets=[TopicPartition(self.names["events"], 0, 0)], asynchronous=False)

    def check(self, *without):
        kafka = {key: value for key, value in self.names.items() if key not in ("labels", *without)}
        labels = {"silence": "drop", "sources": [{"topic": self.names["labels"]}]}
        check.main(Namespace(config=write_config(self._folder, kafka=kafka, labels=labels)))

    def missing_rights(self):
        with pytest.raises(ConfigError, match="ACLs do not give this user") as refusal:
            self.check()
        rights = (right.split() for right in str(refusal.value).split("this user ")[1].split(", "))
        return {f"{words[0]} {words[-1][1:].split('-')[0]}" for words in rights}


@pytest.fixture
def user(listeners, client, tmp_path):
    return Restricted(listeners, client, tmp_path)


def test_check_names_every_right_that_a_worker_lacks(user, caplog):
    reads = {"READ events", "READ labels", "READ lessons", "READ group"}
    writes = {"WRITE predictions", "WRITE dead", "WRITE lessons"}
    assert user.missing_rights() == reads | writes
    user.allow("READ", "events", "labels", "lessons")
    user.allow("WRITE", "predictions", "dead_letters", "lessons")
    user.allow("DESCRIBE", "group")
    user.create_group()
    assert user.missing_rights() == {"READ group"}

    user.allow("READ", "group")
    user.allow("DESCRIBE_CONFIGS", "labels", "lessons")
    user.check()
    assert f"the retention of {user.names['events']!r} was not checked" in caplog.text


def test_a_single_daemon_is_only_warned_of_a_missing_right_on_the_group(user, caplog):
    user.allow("READ", "events", "labels")
    user.allow("WRITE", "predictions", "dead_letters")
    user.check("lessons")
    assert "lag monitors will not see it" in caplog.text

    caplog.clear()
    user.allow("READ", "group")
    user.check("lessons")
    assert "lag monitors" not in caplog.text
