"""The Kubernetes manifest, against its schema and against the Compose file's cluster."""

import kubernetes_validate
import pytest
import yaml

from app.config.loading import load_settings
from tests.support.gateway import ROOT

RESOURCES = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))
CONFIG, SERVICE, GATEWAY, WORKER = RESOURCES
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def container(deployment):
    (only,) = deployment["spec"]["template"]["spec"]["containers"]
    return only


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_every_resource_fits_the_schema(version):
    for resource in RESOURCES:
        assert kubernetes_validate.validate(resource, version, strict=True) == version


def test_the_schema_check_notices_a_misspelt_field():
    with pytest.raises(kubernetes_validate.ValidationError, match="replica"):
        kubernetes_validate.validate(WORKER | {"spec": WORKER["spec"] | {"replica": 1}}, "1.37", strict=True)


def test_the_config_map_loads_as_the_settings_of_a_cluster(caplog):
    settings = load_settings({}, CONFIG["data"])
    assert settings.database_url
    assert settings.storage_url
    assert settings.named_generators()
    assert not caplog.text


def test_the_service_leads_to_the_gateways_port():
    assert SERVICE["spec"]["selector"] == GATEWAY["spec"]["template"]["metadata"]["labels"]
    (port,) = container(GATEWAY)["ports"]
    assert [exposed["targetPort"] for exposed in SERVICE["spec"]["ports"]] == [port["name"]]
    assert f"EXPOSE {port['containerPort']}\n" in (ROOT / "Dockerfile").read_text()


@pytest.mark.parametrize(("deployment", "name"), [(GATEWAY, "front"), (WORKER, "worker")])
def test_a_pod_has_the_command_and_volumes_of_its_compose_service_and_secrets_that_the_manual_makes(deployment, name):
    ours = container(deployment)
    assert ours["args"] == COMPOSE[name]["command"]
    mounted = {mount["mountPath"] for mount in ours["volumeMounts"]}
    assert mounted >= {volume.partition(":")[2] for volume in COMPOSE[name]["volumes"]}
    secrets = [source["secretRef"]["name"] for source in ours["envFrom"] if "secretRef" in source]
    assert secrets
    for secret in secrets:
        assert f"kubectl create secret generic {secret} " in (ROOT / "docs/cluster.md").read_text()


def test_the_worker_is_probed_as_compose_probes_it():
    _, script = COMPOSE["worker"]["healthcheck"]["test"]
    assert container(WORKER)["livenessProbe"]["exec"]["command"] == ["sh", "-c", script.replace("$$", "$")]
