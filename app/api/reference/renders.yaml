# The fields of what is asked of a generator, and of uploads. questions.yaml says how to read this.

- of: [ScoreBody]
  fields:
    video image prompt criteria model:

- of: [VideoBody, DerivedBody, ImageBody, RemixBody]
  fields:
    prompt: What to render, in words or as Cosmos3's structured JSON.
    video:
    model: A served generator. The default is the first.
    input_reference: An image or a video to start from, as an upload, a URL or an id.
    size: Such as `1280x720` or `720p`. Each side is rounded down to a multiple of 16.
    seconds: The video's length, or for an extension how much to add. It is rounded up to 4k+1 frames.
    n: How many images to render, each with the next seed.
    seed quality:

- of: [VideoBody, DerivedBody, ImageBody, RemixBody, VideoOptions, PromptOptions, VideoParams, AnalysisBody]
  fields:
    negative_prompt: What to avoid.
    num_inference_steps: Denoising steps. More take longer. GET /v1/models has the default.
    guidance_scale: How closely to follow the prompt.
    generate_sound: Add sound, if the model makes any.
    enhance_prompt best_of min_score criteria reasoner:
    num_frames: The video's length in frames, in place of `seconds`.
    fps: The video's frame rate. The default is 24, or a reference video's own.
    width height: With the other side, the same as `size`.
    resolution: With no `size`, picks one that the model was trained on.
    aspect_ratio: With no `size`, the shape of that one, such as `16:9`.
    lora: The name of an adapter that the server has, or that name and a scale.
    priority:
    metadata: Up to 16 labels of your own, by which the list can be filtered.
    callback_url: Gets a signed POST when the job ends.
    guardrails: "`false` turns the guardrails off for this request, if the server allows that."

- of: [ImageBody]
  fields:
    response_format: "`b64_json` keeps nothing, `url` keeps the images, and `file` returns the image or a ZIP archive."
    output_format: The images' format.
    output_compression: The quality of a JPEG or WebP. The default is 100.
    stream: Send an event for each image, and heartbeats until then.
    partial_images:
    background: Images are always opaque.

- of: [VideoBody, DerivedBody, ImageBody, VideoOptions, PromptOptions]
  fields:
    action_mode: Predict a robot's actions, render what your actions lead to, or read the actions out of a video.
    domain_name: The kind of robot or vehicle, such as `av`. GET /v1/models lists them.
    action: For forward dynamics, a row of numbers for each step. In a form, JSON text, or a JSON, CSV or .npy file.
    action_chunk_size: How many actions there are, which is `num_frames` or one less. The default is 16.
    action_path rollout joint_position gripper_position view_point framing:
    domain_id: In place of `domain_name`, for a fine-tune with an embodiment of its own.
    raw_action_dim: How many numbers an action has. The default is the embodiment's.
    action_fps: The rate of the actions, if it differs from the video's.
    control_reference: For transfer, the video whose layout and motion the result follows.
    control_type: What `control_reference` shows. Alone, `edge` and `blur` are worked out from the reference.
    edge blur depth seg wsm: A control of this type, as `true`, a location or an object. Several can be combined.
    control_guidance: How strongly the video follows the control. 1 adds nothing.
    control_guidance_interval: The timesteps between which that applies, from 0 to 1000.
    num_video_frames_per_chunk: Transfer renders in chunks of this length.
    num_conditional_frames: How many frames those chunks share.
    num_first_chunk_conditional_frames: How many of the reference's frames a transfer begins with.
    max_frames: The longest that a transfer may be.
    show_input: Put the reference to the left of a transfer.
    show_control_condition: Put the controls to the left of a transfer.
    emphasize_control_in_prompt share_vision_temporal_positions: Passed to the pipeline for a transfer. It is on by default.
    condition_video_keep: Whether the render goes on from the reference video's first frames or its last.
    condition_frame_indexes_vision: Which latent frames come from the reference video. The default is the first two.
    sound_duration: The length of the sound, if it differs from the video's.
    flow_shift: Shifts the steps towards the noisy end of the schedule.
    guidance_interval: Apply guidance only between these two timesteps, from 0 to 1000.
    use_resolution_template: Append the size to the prompts.
    use_duration_template: Append the video's length to the prompts.
    negative_metadata_mode: What those two append to the negative prompt.
    use_system_prompt: Put the model's system prompt in front of the prompt.
    system_prompt: A system prompt of your own.
    max_sequence_length: Cut each prompt at this many tokens, with a warning. The default is 4,096.
    image_reference video_reference input_references: Same as `input_reference`.
    extra_params: The options above, where vLLM-Omni's clients put them.
    video_params: The size, length and rate, where vLLM-Omni's clients put them.
    num_outputs_per_prompt: Only 1. For several takes, send `best_of`.
    image_width image_height: Beside a robot's state, the size that its view is scaled to. The default is 640×540.
    conditioning_fps: Beside a robot's state, the same as `fps`.
    format_prompt_as_json: Beside a robot's state, whether the task is written as JSON. That is the default on Edge.
    action_space history_length use_state: Beside a robot's state, only the default. Otherwise it earns a warning.
    ? action_normalization deterministic_seed session_id true_cfg_scale style moderation bot_task layers generator_device
      vae_use_slicing vae_use_tiling guidance_scale_2 boundary_ratio short_edge start_time_seconds
      enable_frame_interpolation frame_interpolation_exp frame_interpolation_scale frame_interpolation_model_path
    : Other models take this. Here it has no effect, and earns a warning.

- of: [Location, LoraChoice, Control, EdgeControl, BlurControl, RobotState, ExpiresAfter]
  fields:
    url image_url video_url: A URL. Its content says whether it is an image or a video.
    file_id: The id of an upload.
    name: The adapter's name.
    scale: How strongly it applies. 0 turns it off.
    control_weight: Its weight against the other controls.
    preset_edge_threshold: For edges that are worked out from the reference, how strong one must be.
    preset_blur_strength: For a blur that is worked out from the reference, how strong it is.
    observation/joint_position: The arm's seven joints, in radians.
    observation/gripper_position: The gripper, from 0 (open) to 1 (closed).
    anchor: What the time counts from.
    seconds: How long the file is kept.

- of: [Envelope, Runtime]
  fields:
    input parameters:
    model: A served generator. The default is one that is kept for robots, or a DROID policy, or the first.
    request_id: Comes back as the reply's `id`.
    runtime: The form of the reply.
    response_format: "`raw` gives only `actions` in place of `data`."
