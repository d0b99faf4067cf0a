"""The chat and completion fields of vLLM, OpenAI and NIM that are refused, unless they ask for nothing."""

from typing import Annotated

from app.schemas.fields import refused
from engines.base.validation import StrictModel

NO_BEAMS = "there is no beam search here. Send n to get several answers."
NO_TAGS = "structural tags are not taken. Send tools with strict, or a grammar in structured_outputs."
NO_CUTS = "a cut would break the template and the media, which is fitted instead. Send fewer messages."
RENDER_ONLY = "it belongs to vLLM's /render routes, which are not served. Send return_token_ids instead."
DISAGGREGATED = "it belongs to a router between prefill and decode servers. Remove it."
OLD_GUIDE = "vLLM has replaced it. Send structured_outputs instead."
FIXED_STYLE = "it is a setting of the server. Start that with --structured-outputs-config."
OLD_TOOLS = "this is the older form of tools and tool_choice. Send those."


class Unserved(StrictModel):
    use_beam_search: Annotated[None, refused(NO_BEAMS, unless=(False,))] = None
    length_penalty: Annotated[None, refused(NO_BEAMS, unless=(1,))] = None
    priority: Annotated[None, refused("questions are answered in the order they come. Remove it.", unless=(0,))] = None
    return_token_offsets: Annotated[None, refused(RENDER_ONLY, unless=(False,))] = None
    routed_experts_prompt_start: Annotated[None, refused("routed experts are not returned.", unless=(0,))] = None
    kv_transfer_params: Annotated[None, refused(DISAGGREGATED, unless=({},))] = None
    ec_transfer_params: Annotated[None, refused(DISAGGREGATED, unless=({},))] = None
    vllm_xargs: Annotated[None, refused("it would reach vLLM's plugins unchecked. Remove it.", unless=({},))] = None
    guided_json: Annotated[None, refused(OLD_GUIDE)] = None
    guided_regex: Annotated[None, refused(OLD_GUIDE)] = None
    guided_choice: Annotated[None, refused(OLD_GUIDE)] = None
    guided_grammar: Annotated[None, refused(OLD_GUIDE)] = None
    nvext: Annotated[
        None, refused("send its sampling options at the top level, and a guide as structured_outputs.", unless=({},))
    ] = None


class UnservedInChat(Unserved):
    echo: Annotated[None, refused("put your last message in front of the reply yourself.", unless=(False,))] = None
    truncate_prompt_tokens: Annotated[None, refused(NO_CUTS)] = None
    truncation_side: Annotated[None, refused(NO_CUTS)] = None
    prompt_logprobs: Annotated[
        None, refused("over a video's tokens they take more memory than is kept free. Use /v1/completions.")
    ] = None
    add_special_tokens: Annotated[None, refused("the chat template writes them. Remove it.", unless=(False,))] = None
    documents: Annotated[None, refused("no Cosmos template reads them. Put them in a message.", unless=([],))] = None
    chat_template: Annotated[None, refused("only the operator can set one, with --chat-template.")] = None
    return_assistant_tokens_mask: Annotated[None, refused(RENDER_ONLY, unless=(False,))] = None
    functions: Annotated[None, refused(OLD_TOOLS, unless=([],))] = None
    function_call: Annotated[None, refused(OLD_TOOLS, unless=("none",))] = None
    audio: Annotated[None, refused("no reasoner here speaks. Remove it.")] = None
    verbosity: Annotated[None, refused("ask for that in the prompt, or set max_tokens.", unless=("medium",))] = None
    web_search_options: Annotated[None, refused("the server runs no tools. Offer a search function in tools.")] = None
    moderation: Annotated[None, refused("the server does not moderate chats. Remove it.")] = None
