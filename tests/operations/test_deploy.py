"""Each deployment file passes its own tool, and agrees with the others and with the product."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path, PurePosixPath

import kubernetes_validate
import pytest
import yaml
from confluent_kafka.admin import AdminClient
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import streamcost
from streamcost.config import load_config, parse_config
from streamcost.demo import simulator
from tests.support.daemon import RunningDaemon, write_config
from tests.support.operations import DEPLOY, ROOT, config_with, output_of, tool
from tests.support.streams import Driver

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
CONFIG_PATH = json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.M)[1])[1]


def test_hadolint_finds_nothing():
    assert output_of("hadolint", DEPLOY / "Dockerfile") == ""


def test_the_image_keeps_its_state_in_a_volume():
    [volume] = re.findall(r"^VOLUME (.*)", DOCKERFILE, re.M)
    assert re.findall(r"^WORKDIR (.*)", DOCKERFILE, re.M)[-1] == volume
    for config in ("demo.toml", "kubernetes/streamcost.toml"):
        assert tomllib.loads((DEPLOY / config).read_text())["state"]["dir"].startswith(f"{volume}/")


def test_the_documented_backup_runs_with_only_the_images_programs(tmp_path):
    section = (ROOT / "docs/running.md").read_text().partition("## Backup and restore")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.S)[1]
    packages = re.search(r"apt-get install (.*)", DOCKERFILE)[1].split()
    for program in ("mkdir", *{"sqlite3"}.intersection(packages)):
        (tmp_path / program).symlink_to(tool(program))
    with Driver(config_with(), tmp_path / "state") as driver:
        driver.restart()
        output_of("sh", "-ec", script, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert (tmp_path / "backup/state.sqlite").stat().st_size


def test_the_image_pins_what_it_installs_within_the_projects_bounds():
    file, extras = re.search(r'--constraint (\S+) "\.\[(.*)\]"', DOCKERFILE).groups()
    assert f"!deploy/{file}" in (ROOT / ".dockerignore").read_text().split()
    lines = [line for line in (DEPLOY / file).read_text().splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {"avro", "confluent", "msk", "protobuf"} <= set(extras.split(","))
    needs = [need for extra in extras.split(",") for need in project["optional-dependencies"][extra]]
    for need in map(Requirement, project["dependencies"] + needs):
        assert pins[canonicalize_name(need.name)] in need.specifier, need


def test_a_host_name_that_lasts_is_at_hand_for_a_member_id(services):
    assert services["streamcost"]["hostname"]
    assert "\nEnvironment=HOSTNAME=%H\n" in (DEPLOY / "systemd/streamcost.service").read_text()


@pytest.mark.parametrize("name", ["streamcost.service", "streamcost-desk.service"])
def test_the_systemd_unit_verifies(tmp_path, name):
    unit = (DEPLOY / "systemd" / name).read_text()
    (file := tmp_path / name).write_text(
        unit.replace("/opt/streamcost/bin", str(Path(sys.executable).parent))
    )
    assert "streamcost" not in output_of("systemd-analyze", "verify", file)


def test_the_prometheus_config_and_rules_verify():
    assert "rules found" in output_of("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")


@pytest.fixture(scope="module")
def services():
    text = output_of("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(text)["services"]


def test_compose_pins_its_images_keeps_to_loopback_and_mounts_what_exists(services):
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(Path(v["source"]).exists() for v in service.get("volumes", ()) if v["type"] == "bind")


def test_the_parts_of_the_compose_stack_find_each_other(services, monkeypatch):
    daemon = services["streamcost"]
    for name, value in daemon["environment"].items():
        monkeypatch.setenv(name, value)
    mounts = {volume["target"]: volume["source"] for volume in daemon["volumes"]}
    config = load_config(Path(mounts[CONFIG_PATH]))
    kafka = config.kafka
    assert str(config.state.dir.parent) in mounts
    assert f"://{kafka.brokers}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"in {kafka.events} {kafka.predictions} {kafka.dead_letters};" in services["topics"]["command"][0]
    assert services["feeder"]["command"][0].endswith(f"{CONFIG_PATH} - --topic {kafka.events}")
    job, desk = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"streamcost:{config.http.address()[1]}"]}]
    assert desk["static_configs"] == [{"targets": [f"desk:{config.desk.address()[1]}"]}]
    assert [port["target"] for port in services["desk"]["ports"]] == [config.desk.address()[1]]


def test_the_demo_config_fits_the_simulated_stream():
    assert (
        tomllib.loads(simulator.CONFIG).items() <= tomllib.loads((DEPLOY / "demo.toml").read_text()).items()
    )


def manifests(folder=DEPLOY / "kubernetes"):
    documents = yaml.safe_load_all(output_of("kustomize", "build", folder))
    return {(document["kind"], document["metadata"]["name"]): document for document in documents}


def test_the_manifests_follow_the_kubernetes_schema():
    built = manifests()
    assert len(built) == 7
    for document in built.values():
        kubernetes_validate.validate(document, "1.33", strict=True)


def test_each_service_selects_only_its_own_pods():
    built = manifests()
    pods = {name: built["StatefulSet", name]["spec"] for name in ("streamcost", "streamcost-desk")}
    for service in (*pods, "streamcost-workers"):
        selector = built["Service", service]["spec"]["selector"]
        chosen = [name for name, pod in pods.items() if pod["template"]["metadata"]["labels"] == selector]
        assert chosen == [service.removesuffix("-workers")]
        assert pods[chosen[0]]["selector"]["matchLabels"] == selector
    [desk] = pods["streamcost-desk"]["template"]["spec"]["containers"]
    config = tomllib.loads((DEPLOY / "kubernetes/streamcost.toml").read_text())
    assert config["desk"]["listen"] == f"0.0.0.0:{desk['ports'][0]['containerPort']}"


def test_the_workers_config_is_valid_and_fits_their_pod(monkeypatch):
    built = manifests()
    pod = built["StatefulSet", "streamcost"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    path = PurePosixPath(container["args"][1])
    [volume] = [volume for volume in pod["volumes"] if volume["name"] == mounts[str(path.parent)]]
    for name in ("KAFKA_BROKERS", "KAFKA_USERNAME", "KAFKA_PASSWORD", "STREAMCOST_TOKEN"):
        monkeypatch.setenv(name, "from-the-secret")
    for variable in container["env"]:
        assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
        monkeypatch.setenv(variable["name"], "streamcost-1")
    config = parse_config(built["ConfigMap", volume["configMap"]["name"]]["data"][path.name])

    assert config.kafka.lessons, "replicas would each score the whole stream"
    assert config.kafka.options["group_instance_id"] == "streamcost-1"
    assert config.kafka.options["session_timeout_ms"] > 1_000 * pod["terminationGracePeriodSeconds"]
    assert mounts[str(config.state.dir.parent)] == "state"
    assert config.http.address() == ("0.0.0.0", container["ports"][0]["containerPort"])
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert container["image"].endswith(f":{streamcost.__version__}")


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_a_worker_joins_its_group_with_the_manifests_member_options(client, broker, tmp_path):
    options = tomllib.loads((DEPLOY / "kubernetes/streamcost.toml").read_text())["kafka"]["options"]
    member = {name: options[name] for name in ("group_instance_id", "session_timeout_ms")}
    kafka = broker.kafka_section(client=client, lessons=broker.topic("lessons"), options=member)
    with RunningDaemon(write_config(tmp_path, kafka=kafka), {"HOSTNAME": "streamcost-1"}) as worker:
        worker.until(worker.partitions)
        admin = AdminClient({"bootstrap.servers": broker.address})
        group = admin.describe_consumer_groups([kafka["group"]])[kafka["group"]].result(30)
    assert [member.group_instance_id for member in group.members] == ["streamcost-1"]


def test_scaling_changes_the_replica_count_and_nothing_else(tmp_path):
    folder = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    output_of("kustomize", "edit", "set", "replicas", "streamcost=5", cwd=folder)
    expected = manifests()
    workers = expected["StatefulSet", "streamcost"]["spec"]
    workers["replicas"] = 5
    assert manifests(folder) == expected
    assert [claim["metadata"]["name"] for claim in workers["volumeClaimTemplates"]] == ["state"]
