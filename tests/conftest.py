import os

import pytest

os.environ.update(VLLM_NO_USAGE_STATS="1", HF_HUB_DISABLE_TELEMETRY="1")
for name in [name for name in os.environ if name.startswith("COSMOS_GATEWAY_")]:
    del os.environ[name]

pytest.register_assert_rewrite("tests.support")
