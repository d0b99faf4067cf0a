"""What to use in place of the routes of OpenAI, NIM and vLLM that are not served."""

import re

SEE_DOCS = "/docs lists the routes."
ASK = "/v1/chat/completions or /v1/responses"
COUNT = f"Send the request to {ASK} with a limit of one token, and read its usage."
# By the start of the path, after any /v1. The first that matches counts.
ADVICE = {
    r"responses/input_tokens|messages/count_tokens": COUNT,
    r"responses/compact": "Ask /v1/responses for a summary, and begin a new conversation with it.",
    r"responses/[^/]+/cancel": "A response runs only while its connection is open. Close that to stop it.",
    r"responses": "Ask with POST /v1/responses, and keep the reply's id to get or delete it. There is no list.",
    r"conversations": "Send previous_response_id to /v1/responses to go on with a conversation.",
    r"assistants|threads|agents|chatkit": "Use /v1/responses, with instructions, tools and previous_response_id.",
    r"tokenize|detokenize|tokenizer_info|(chat/)?completions/(de)?render": (
        "Send return_token_ids or return_prompt_text to /v1/chat/completions, with max_tokens 1."
    ),
    r"batches|chat/completions/batch": "Send the requests side by side, or use the `cosmos-gateway batch` command.",
    r"chat/completions": "Ask with POST /v1/chat/completions. Only /v1/responses keeps its replies.",
    r"messages|invocations|inference|generate|engines|edits": f"Ask with POST {ASK}.",
    r"infer": "Render with POST /v1/videos/sync, which answers with the MP4, or with /v1/images/generations.",
    r"embeddings|embed|pooling|rerank|ranking": "No model here makes embeddings or ranks. Use a vLLM server for that.",
    r"score": "To judge a video or an image, POST it to /v1/scores. For text, ask /v1/chat/completions.",
    r"classify|decisions": "Ask /v1/chat/completions, with structured_outputs.choice and logprobs.",
    r"moderations|safety|content_provenance_checks": (
        "The guardrails check each render by themselves. To have other content judged, ask /v1/chat/completions."
    ),
    r"audio": "No model here hears or speaks. For a video with sound, send generate_sound to /v1/videos.",
    r"realtime|live": f"Send stream to {ASK}. Robots open a websocket at /v1/realtime/robot/openpi.",
    r"uploads": "Send the whole file in one request to POST /v1/files.",
    r"vector_stores|containers|skills|vaults": (
        "The server runs no tools. Offer your own functions in tools, and upload media to /v1/files."
    ),
    r"videos/characters": "Send a picture of the character to /v1/videos, as input_reference.",
    r"fine_tuning|fine-tunes|(un)?load_lora_adapter|models/.+": (
        "Models are chosen at the start, with --reasoner, --generator and --lora. GET /v1/models lists them."
    ),
    r"evals": "Use the `cosmos-gateway batch` command to ask many questions, and grade its results.",
    r"webhook_endpoints|webhook_event_types": "Send callback_url with each job to /v1/videos.",
    r"organization|projects|usage|dashboard": "Keys are set with --api-key, and /metrics has the server's use.",
    r"health|ping|load": "Use GET /health to see that the server is up, and /v1/health/ready for its models.",
    r"metrics": "Use GET /metrics.",
    r"metadata|manifest|license|version": "GET /v1/models names the checkpoints, and /openapi.json has the version.",
}
SERVED = r"chat/completions|completions|responses|models|files|videos|images|actions|analyses|scores"


def instead_of(path: str) -> str:
    rest = re.sub(r"^(/+v[12])*/+", "", path)
    if path != f"/v1/{rest}" and re.match(rf"({SERVED})(/|$)", rest):
        return f"Use /v1/{rest}: a client's base URL should end in one /v1."
    return next((advice for start, advice in ADVICE.items() if re.match(rf"({start})(/|$)", rest)), SEE_DOCS)
