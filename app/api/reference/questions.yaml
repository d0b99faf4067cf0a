# The fields of what is asked of a reasoner. A schema takes its fields' order and text from the sections that name it,
# and the first to list a field counts. A key may name several fields. With no text, a field has its own in the source.

- of: [ChatBody, CompletionBody, ResponseBody, AnalysisBody]
  fields:
    messages: The conversation. Put a video before the text, so that a follow-up can reuse its frames.
    input videos question find:
    model: A served reasoner. The default is the first.
    instructions previous_response_id window overlap:
    system_prompt: What the model is told before each question.

- of: [CompletionBody]
  fields:
    prompt:
    echo: Put the prompt in front of the continuation.
    logprobs: Give each token's log probability, with this many alternatives.
    prompt_logprobs: The same for the prompt's tokens.
    add_special_tokens: Let the tokenizer add its own tokens around the prompt.
    truncate_prompt_tokens: Keep only this many of the prompt's tokens. -1 keeps what fits.
    truncation_side: The end at which the prompt is cut.
    best_of: Only 1. Send `n` for several answers.

- of: [ResponseBody]
  fields:
    max_output_tokens: The longest answer, thinking included. One that reaches it is `incomplete`.
    text: The format of the answer.
    reasoning: Has the model think first.
    store include:
    metadata: Your own labels, which come back with the response.
    truncation: No turn is ever dropped, so `auto` earns a warning.
    max_tool_calls: It bears only on hosted tools, of which there are none.

- of: [AnalysisBody]
  fields:
    priority:

- of: [ChatBody, CompletionBody, ResponseBody, AnalysisBody]
  fields:
    max_tokens: The longest answer, thinking included. It is lowered, with a warning, to what the context has left.
    stream: Send the answer as server-sent events while it is written.
    temperature: How freely tokens are drawn. 0 gives the likeliest answer.
    reasoning: Have the model think before it answers. It also selects the family's sampling defaults.
    response_format: Holds the answer to JSON, or to a JSON schema.
    tools: Functions that the model may ask you to call.
    tool_choice: Whether it may or must call a tool, or which.
    seed: Makes sampling repeatable.

- of: [Message]
  fields:
    role: Who speaks.
    content: Text, or a list of parts with text, images and videos.
    name: The speaker's name, for a template that uses one.
    tool_calls: In an assistant's message, the calls that it asked for.
    tool_call_id: In a tool's message, the call that it answers.
    reasoning reasoning_content: The thinking of an earlier reply that is sent back.
    phase: Left over from a reply that is sent back. It has no effect.

- of: [Part, MediaUrl, FileReference, Media, Text, AnalysedVideo]
  fields:
    type: What the part holds.
    text: The text.
    url: A URL or an id. For an analysis, also a camera's URL or a list of frames.
    image_url image: An image, as a URL or an id.
    video_url video: A video, as a URL or an id, or as a list of its frames.
    file: An upload or a render, which may be an image or a video.
    file_url: The URL of an image or a video.
    file_id: The id of an upload or a render.
    filename: A label, which has no effect.
    detail: "`low` limits each image or frame to 512×512 pixels."
    annotations logprobs parsed: Left over from a reply that is sent back. It has no effect.

- of: [ChatBody, AnalysisBody, AnalysedVideo, Part, MediaUrl, ProcessorOptions, VideoIoOptions]
  fields:
    fps: How many frames the model sees for each second of video. The default is 4.
    start: Where to begin, as 90, "90s" or "1:30".
    end: Where to stop, written as `start` is.
    num_frames: How many frames to take in all, in place of `fps`.
    min_frames: The fewest frames to take. The default is 2.
    max_frames: The most frames to take.
    min_pixels: The fewest pixels in one image or frame.
    max_pixels: The most pixels in one image or frame.
    total_pixels: The most pixels in a whole image or video. Two frames that share their tokens count once.
    size: The fewest and the most pixels, summed over all frames, as in Cosmos-Reason2.
    resized_width resized_height: With the other side, a size to scale to. It is rounded to the model's grid.
    source_fps timestamps:
    nframes: Same as `num_frames`.
    video_start start_time: Same as `start`.
    video_end end_time: Same as `end`.

- of: [ChatBody, CompletionBody, ResponseBody, AnalysisBody]
  fields:
    modalities:
    n: How many answers to give.
    stop: Up to four texts, any of which ends the answer.
    top_p: Draw only from the likeliest tokens that together have this probability.
    top_k: Draw only from this many of the likeliest tokens. -1 sets no limit.
    min_p: Leave out tokens that are less likely than this share of the likeliest.
    presence_penalty: Above 0, makes a token less likely once it has been written.
    frequency_penalty: Above 0, makes a token less likely each time it is written.
    repetition_penalty: Above 1, makes the tokens of the prompt and the answer less likely.
    structured_outputs: Holds the answer to a schema, a pattern, a list of choices or a grammar.
    reasoning_effort: Any value but `none` has the model think. All levels do the same.
    include_reasoning: "`false` leaves the thinking out of the reply."
    thinking_token_budget: Ends a thought after this many tokens. 0 allows none, and -1 sets no limit.
    logprobs: Give the log probability of each token.
    top_logprobs: How many alternatives to give for each token.
    stream_options: What a stream has besides the answer.
    parallel_tool_calls: "`false` allows at most one call in an answer."
    max_completion_tokens: Same as `max_tokens`.
    min_tokens: The shortest answer.
    stop_token_ids: Tokens that end the answer.
    include_stop_str_in_output: Keep the text that ended the answer.
    ignore_eos: Go on past the model's own end.
    repetition_detection: Ends an answer that has begun to repeat itself.
    logit_bias: By token id, what to add to its logit.
    bad_words: Words that the answer may not have.
    allowed_token_ids: The only tokens that the answer may have. It does not go with a format.
    mm_processor_kwargs: The frame options again, where vLLM's clients put them.
    media_io_kwargs: The frame options again, and the times of a list of frames.
    chat_template_kwargs: Variables for the model's chat template.
    add_generation_prompt: "`false` leaves out the opening of the assistant's turn."
    continue_final_message: Go on with the last message, and begin no new one.
    skip_special_tokens: "`false` keeps control tokens in the answer's text."
    spaces_between_special_tokens: "`false` puts no spaces around those tokens."
    return_token_ids: Give the ids of the prompt's and the answer's tokens.
    return_tokens_as_token_ids: In log probabilities, write each token as its id.
    return_prompt_text: Give the prompt as the template wrote it.
    logprob_token_ids: Give the log probabilities of just these tokens.
    stream_interval: How many tokens share an event.
    cache_salt: Keeps this request from sharing cached prompts with those that have another salt.
    watermarking request_id session_id: Passed to vLLM as it is.

- of: [ChatBody, CompletionBody]
  fields:
    store: "`true` earns a warning, since only /v1/responses keeps its replies."
    ? user metadata safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options prediction service_tier
    : OpenAI's bookkeeping, which does not bear on the answer.

- of: [PixelRange, MediaIoOptions, RepetitionDetection, StreamOptions]
  fields:
    shortest_edge: The fewest pixels.
    longest_edge: The most pixels.
    video: The options for videos.
    max_pattern_size: The longest run of tokens to look for. 0 turns the search off.
    min_pattern_size: The shortest run of tokens to look for.
    min_count: How often a run must repeat.
    include_usage: End with an event that has the token counts.
    continuous_usage_stats: Put the counts in every event.
    include_obfuscation: Only false. Events are not padded.

- of: [ResponseFormat, JsonSchemaFormat, SchemaFormat, PlainFormat, TextOptions, StructuredOutputs]
  fields:
    type: Free text, any JSON object, or JSON that keeps to a schema.
    json_schema: For the type `json_schema`, the schema and its name.
    format: Free text, any JSON object, or JSON that keeps to a schema.
    name description: A label for the schema.
    schema json: The JSON schema that the answer keeps to.
    strict: The schema is always kept to.
    json_object: "`true` holds the answer to any JSON object."
    regex: A pattern that the whole answer matches.
    choice: The answer is exactly one of these.
    grammar: A grammar that the answer keeps to.
    verbosity: It earns a warning. Ask for that in the prompt.

- of: [ReasoningOptions]
  fields:
    effort: Any value but `none` has the model think. All levels do the same.
    summary generate_summary: It has the model think, and earns a warning, since no summary is made.
    context mode: Only OpenAI's default.

- of: [Tool, NamedTool, Function, FunctionName, FunctionTool, AllowedTools, ToolCall, FunctionCall, FunctionOutput,
       Message, Reasoning, ItemReference]
  fields:
    type: What kind of tool or item this is.
    function: The function.
    name: The function's name.
    description: What the function does, for the model to read.
    parameters: A JSON schema of its arguments.
    strict: Hold the arguments to that schema.
    arguments: The arguments of the call, as JSON text.
    call_id: Joins a call and its output.
    output: What the function returned, as text or as parts.
    mode: Whether the model may or must call one of them.
    tools: The tools to choose from.
    id: The id that a reply gave it.
    summary content: The thinking of an earlier reply that is sent back.
    status parsed_arguments encrypted_content: Left over from a reply that is sent back. It has no effect.
