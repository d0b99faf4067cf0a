import os

import pytest

os.environ.update(VLLM_NO_USAGE_STATS="1", HF_HUB_DISABLE_TELEMETRY="1")
# The tests start many servers, and each would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in [name for name in os.environ if name.startswith("COSMOS_GATEWAY_")]:
    del os.environ[name]

pytest.register_assert_rewrite("tests.support")
