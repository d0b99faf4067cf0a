import os

import pytest

os.environ.update(VLLM_NO_USAGE_STATS="1", HF_HUB_DISABLE_TELEMETRY="1")
# The tests start many servers, and each would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in [name for name in os.environ if name.startswith("COSMOS_GATEWAY_")]:
    del os.environ[name]

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """One server with doubles for its engines, which the tests share."""
    from tests.doubles.launch import gateway_with_doubles  # Only now can its assertions be rewritten.

    folder = tmp_path_factory.mktemp("gateway")
    flags = ["--alias", "sora-2=generator", "--alias", "gpt-4o=acme/reasoner", "--allowed-local-media-path", folder]
    flags += ["--lora", "style=adapter", "--allowed-media-host", "localhost"]
    env = {
        "COSMOS_GATEWAY_HEARTBEAT_SECONDS": "0.1",
        "COSMOS_GATEWAY_MAX_REQUEST_BYTES": "3000000",
        "COSMOS_GATEWAY_MAX_FILE_BYTES": "4000000",
    }
    with gateway_with_doubles(folder, *flags, env=env) as running:
        yield running.ready()
