"""/v1/responses under the real client packages."""

import os
import subprocess

import pytest

from tests.app.responses import frameworks
from tests.support.environments import python_with
from tests.support.media import clock_video, data_url
from tests.support.responses import asking

REQUIREMENTS = "litellm==1.115.1\nopenai==3.76.1\nopenai-agents==0.30.0\npydantic-ai-slim[openai]==2.84.0\n"
ON_LOOPBACK = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def test_the_openai_sdk_parses_and_streams(gateway):
    fields = {"model": "gpt-4o", "input": frameworks.look("rear"), "text_format": frameworks.Verdict}
    first = gateway.sdk.responses.parse(**fields)
    with gateway.sdk.responses.stream(**fields | {"input": [*first.output, *asking(fields["input"])]}) as events:
        assert events.get_final_response().output_parsed == first.output_parsed == frameworks.Verdict(camera="rear")


@pytest.mark.parametrize(
    ("name", "answers"),
    [("openai_agents", "front front front"), ("pydantic_ai", "front why front"), ("litellm", "one two video one")],
)
def test_a_framework_holds_a_conversation(gateway, name, answers):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")} | ON_LOOPBACK
    env |= {"OPENAI_BASE_URL": f"{gateway.url}/v1", "OPENAI_API_KEY": "unused"}
    command = [python_with("agents", REQUIREMENTS), frameworks.__file__, name, data_url(clock_video())]
    assert subprocess.check_output(command, env=env, text=True).splitlines()[-1] == answers
