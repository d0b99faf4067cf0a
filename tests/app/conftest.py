import pytest

from tests.doubles.launch import gateway_with_doubles


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    flags = ["--alias", "sora-2=generator", "--alias", "gpt-4o=acme/reasoner", "--allowed-local-media-path", folder]
    limits = {"COSMOS_GATEWAY_MAX_REQUEST_BYTES": "3000000", "COSMOS_GATEWAY_MAX_FILE_BYTES": "4000000"}
    with gateway_with_doubles(folder, *flags, env=limits) as running:
        yield running.ready()
