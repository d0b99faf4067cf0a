"""Agent frameworks, changed in nothing but their base URL. Run as: frameworks.py NAME VIDEO_URL.

The tool's result tells the reasoner double what to say.
"""

import asyncio
import sys

from pydantic import BaseModel

MODEL = "acme/reasoner"
QUESTION = 'call look {"camera": "front"}'


class Verdict(BaseModel):
    camera: str


def look(camera: str) -> str:
    """Look through a camera."""
    return f'say <think>why</think>{{"camera": "{camera}"}}'


def about(question, video):
    parts = [{"type": "input_text", "text": question}, {"type": "input_file", "file_data": video, "filename": "a.mp4"}]
    return [{"role": "user", "content": parts}]


async def openai_agents(video):
    from agents import Agent, Runner, function_tool

    agent = Agent(
        "guard", instructions="Watch.", model=f"openai/{MODEL}", tools=[function_tool(look)], output_type=Verdict
    )
    first = await Runner.run(agent, about(QUESTION, video))
    replayed = Runner.run_streamed(agent, [*first.to_input_list(), {"role": "user", "content": QUESTION}])
    assert "run_item_stream_event" in [event.type async for event in replayed.stream_events()]
    followed = await Runner.run(agent, QUESTION, previous_response_id=first.last_response_id)
    return [run.final_output.camera for run in (first, replayed, followed)]


async def pydantic_ai(_video):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.messages import ThinkingPart

    agent = Agent(f"openai:{MODEL}", instructions="Watch.", tools=[look], output_type=NativeOutput(Verdict))
    first = await agent.run(QUESTION)
    thoughts = [part.provider_details for part in first.all_messages()[-1].parts if isinstance(part, ThinkingPart)]
    async with agent.run_stream(QUESTION, message_history=first.all_messages()) as replayed:
        return [first.output.camera, *thoughts[0]["raw_content"], (await replayed.get_output()).camera]


async def litellm(video):
    from litellm import aget_responses, aresponses

    first = await aresponses(model=f"openai/{MODEL}", input=about("say one", video))
    events = await aresponses(model=f"openai/{MODEL}", input="say two", previous_response_id=first.id, stream=True)
    second = [event async for event in events][-1].response
    stored = await aget_responses(response_id=first.id)
    return [first.output_text, second.output_text, second.media[0]["type"], stored.output_text]


if __name__ == "__main__":
    print(*asyncio.run(globals()[sys.argv[1]](sys.argv[2])))
