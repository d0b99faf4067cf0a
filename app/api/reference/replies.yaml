# The fields of replies. questions.yaml says how to read this.

- of: [ChatCompletion, Completion, StoredResponse, ChatChoice, TextChoice, Answer, Usage]
  fields:
    choices: The answers, of which there are `n`.
    output: "The items that the model wrote: its thinking, its message and its calls."
    message: The answer.
    text: The continuation.
    content: The answer's text. With `modalities`, a list of parts with the render.
    role: Always the assistant.
    reasoning reasoning_content: The thinking, without its tags.
    tool_calls: The calls that it asks you to make.
    finish_reason: "`stop`, `tool_calls`, or `length` if it was cut off."
    index: Its place among the answers.
    logprobs: Each token's log probability, if you asked for them.
    media: What the model saw of each image and video.
    usage: The token counts.
    prompt_tokens: The tokens of the prompt, with its media.
    completion_tokens: The tokens of the answers, with their thinking.
    total_tokens: Their sum.
    status: "`incomplete` if the answer was cut off."
    incomplete_details: Why it was cut off.
    previous_response_id: The response that this one follows.
    store: Whether it was stored, and so can be followed.

- of: [Seen]
  fields:
    type: Whether it was taken as an image or a video.
    width height: In pixels, as the model saw it.
    frames: How many frames it saw.
    timestamps: Their times, in seconds from the start of the whole video.
    tokens: What they took of the context.
    reduced: If it saw fewer or smaller frames than were asked for, by how much and why.

- of: [Analysis, Windows, Row, Finding]
  fields:
    windows: How many windows there are, and how many have ended.
    completed: The windows that have an answer.
    video_count: How many videos it was given.
    live: Whether it watches a camera.
    question: What is asked of each window.
    find: The events that it looks for.
    overlap: How many seconds of a window the next one sees again.
    results_url: Where its rows are.
    findings_url: Where its findings are, if it has `find`.
    answer video start:
    event: Which of the events in `find` was seen.
    end: Where it ends, in the same seconds as `start`.
    ended_at: For a camera, `end` as a Unix time.
    reasoning: The model's thinking about this window.
    finish_reason: "`length` if the answer was cut off."
    media: What the model saw of this window.

- of: [Action, ActionGeneration, ActionItem, ActionValues]
  fields:
    data: The actions. In a video's job, a row for each step. In a call's reply, an item for each observation.
    action: The actions for this observation.
    values: A row for each step.
    shape: The number of steps, and of numbers in each.
    dtype: The type of the numbers.
    type: The actions are continuous.
    raw_action_dim: How many numbers an action has.
    action_mode: The mode that gave them.
    domain_id: The number of the embodiment.
    index input_index: The observation's place in the batch.
    candidate_index: Always 0, as each observation gets one answer.
    seed: The seed that gives these actions again.
    usage: The steps of the actions, their width, and the denoising steps.
    timings: How long the call took.

- of: [Images]
  fields:
    data: The images.
    id: The id of their job, if that is kept.

- of: [Score]
  fields:
    score: From 0 to 1, the geometric mean of `scores`.

- of: [Callback]
  fields:
    url: Where the webhook goes.
    status: How far its delivery is.
    attempts: How often it was tried.
    error: Why the last try failed.

- of: [File]
  fields:
    filename: The name that it was uploaded with.
    type: "`image` or `video`, by its content."
    url: Where its bytes are. With keys on, this is signed and needs none.
    bytes: Its size.
    seconds: A video's length.
    purpose: Your own label.
    status: A file is ready at once.

- of: [Model, Generation, RenderDefaults, Alive, Ready, ReadyEngine]
  fields:
    id: The name to send as `model`.
    roles: Whether it answers questions, renders, or both.
    role: Whether it answers questions or renders.
    states: For each role, whether it is ready.
    aliases: Its other names.
    max_model_len: A loaded reasoner's context, in tokens.
    loras: A generator's adapters.
    generation: What a generator can do, and its defaults.
    modes: The kinds of render that it offers.
    sound: Whether it makes sound.
    video: Its defaults for a video.
    image: Its defaults for an image.
    owned_by: Always this server.
    status: Always the same. Any other state is an error's.
    engines: The engines that were checked.
    running_requests: How many questions a reasoner is working on.
    workers: How many of a generator's workers are ready.

- of: [ErrorBody, ErrorDetail, JobError, Deleted, Lora, InputItem]
  fields:
    error: What went wrong.
    message: The cause, and what to do about it.
    code: The cause, for a program to test.
    param: The field that has the mistake, if it is one field's.
    type: Which kind of error or item it is, as OpenAI names them.
    deleted: Always true.
    name: The adapter's name.
    scale: How strongly it was applied.

- of: [VideoPage, ImageJobPage, AnalysisPage, ResultPage, FindingPage, FilePage, InputItemPage, ModelList]
  fields:
    data: The items.
    has_more: Whether another page follows.
    last_id: Send it as `after` to get that page.
    first_id: The id of the first item.
    object: Always a list.

- of: [Video, ImageJob, Images, Image, Candidate, Analysis, Row, Finding, Score, File, Model, RenderDefaults, ReadyEngine,
       ActionGeneration, ActionItem, Deleted, InputItem, ChatCompletion, Completion, StoredResponse, Seen]
  fields:
    id: Its id.
    object: What kind of thing this is.
    status: How far the job is. A cancelled one has `failed`, with the error code `cancelled`.
    progress: From 0 to 99 while it runs, and 100 once it is completed.
    url: Where its content is, once it is completed. With keys on, it is signed and needs none.
    data: The images, once they are rendered.
    b64_json: The image, in base64.
    error: Why it failed, or null.
    warnings: Each value that was adjusted or had no effect, and whatever else you should know.
    stage: What is being done to it, such as `denoising` or `judging`. A job that has made way for another is `paused`.
    queue_position: 1 means that it runs next.
    eta_seconds: The time until it is done, from this model's measured times. It is null until there are any.
    thumbnail_url: An image that stands for it.
    spritesheet_url: A sheet of its frames.
    preview_url: While it renders, a frame as the model now predicts it.
    events_url: A stream of its changes.
    model: The model that serves it.
    prompt: What was asked for.
    revised_prompt: What `enhance_prompt` made of it, and was rendered.
    negative_prompt: What it avoids.
    mode: The kind of render.
    size width height: In pixels.
    seconds duration_s: The video's length.
    num_frames: The video's length in frames.
    fps: Its frame rate.
    seed: The seed that renders it again.
    num_inference_steps: The denoising steps of one render.
    guidance_scale: How closely it follows the prompt.
    flow_shift: How far the steps are shifted towards the noisy end.
    quality: "`draft` if its steps and size were lowered."
    lora: The adapter that it is rendered with.
    action: In an action mode, the actions.
    score: From 0 to 1, a reasoner's opinion of it. A job has its winning take's.
    scores: The score for each question, of which `score` is the geometric mean.
    reason: One sentence about the question with the lowest score.
    winner: Whether this take became the job's content.
    min_score_met: Whether it reached `min_score`. It is null without one, and until the job is completed.
    candidates: With `best_of`, the takes.
    enhance_prompt best_of min_score criteria: As the request had it.
    reasoner: The reasoner that enhances and judges.
    priority: A higher job goes first.
    steps_done: The denoising steps that it has taken.
    resumed_from_step: The step that it last went on from, after a pause or a crash.
    stage_durations: The seconds spent in each finished stage.
    inference_time_s: Their sum, without the waits.
    revision: The checkpoint's commit, or a fingerprint of a local one.
    guardrails: Whether the guardrails run, and once it has ended, whether they did.
    approximations: The lossy accelerators of the worker that took it.
    remixed_from_video_id: The source of a remix, an edit or an extension.
    source_frames: Of an extension, how many of its frames are its source's. Otherwise it is null.
    metadata: Your own labels.
    callback: How far its webhook is.
    output_format media_type: The format of its content.
    file_name: A name to save it under.
    extra_params: The options that go to the pipeline.
    created created_at: When it was made, as a Unix time.
    completed_at: When it ended, as a Unix time.
    expires_at: When it is deleted, as a Unix time, or null for never.
