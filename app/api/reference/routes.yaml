# $image and $video become small data URLs. `form` is the example for a form, where the body's own does not suit one.

POST /v1/chat/completions:
  summary: Ask a question
  reply: The answer. With `stream`, server-sent events that each hold a `delta`, and then `[DONE]`.
  idempotent: true
  example:
    max_tokens: 100
    messages:
      - role: user
        content:
          - {type: video_url, video_url: {url: $video}}
          - {type: text, text: "What colour is the square, and does it move?"}
POST /v1/completions:
  summary: Continue a text
  reply: The continuation. With `stream`, server-sent events, and then `[DONE]`.
  example: {prompt: A robot arm is, max_tokens: 16}

POST /v1/responses:
  summary: Ask a question, and keep the turn
  reply: The response. With `stream`, OpenAI's events, from `response.created` to `response.completed`.
  example: {input: "What is a world model?", max_output_tokens: 100}
GET /v1/responses/{response_id}: {summary: Get a response, reply: The response.}
DELETE /v1/responses/{response_id}: {summary: Delete a response, reply: It is deleted.}
GET /v1/responses/{response_id}/input_items: {summary: List a response's input, reply: A page of items.}

POST /v1/analyses:
  summary: Start an analysis
  reply: The job, which is queued.
  idempotent: true
  example: {find: [a red square moves], videos: [$video]}
  form: {find: [a red square moves]}
GET /v1/analyses: {summary: List analyses, reply: A page of jobs.}
GET /v1/analyses/{analysis_id}: {summary: Get an analysis, reply: The job.}
DELETE /v1/analyses/{analysis_id}: {summary: Delete an analysis, reply: It is deleted.}
GET /v1/analyses/{analysis_id}/events:
  summary: Follow an analysis
  reply: Server-sent events, each of which is the job or a finding, and then `[DONE]`.
GET /v1/analyses/{analysis_id}/results: {summary: Get each window's answer, reply: "A page of rows, or one file."}
GET /v1/analyses/{analysis_id}/findings: {summary: Get the findings, reply: "A page of findings, or one file."}
GET /v1/analyses/{analysis_id}/findings/{finding_id}/thumbnail: {summary: Get a finding's thumbnail, reply: A WebP.}
POST /v1/analyses/{analysis_id}/cancel: {summary: Cancel an analysis, reply: "The job, which has ended."}

POST /v1/scores:
  summary: Score a video or an image
  reply: The verdict, which is a model's opinion.
  example: {prompt: A red square moves to the right, video: $video}

POST /v1/videos:
  summary: Render a video
  reply: The job, which is queued. Get it again, or follow its `events_url`, until it is completed.
  idempotent: true
  example: &video {prompt: A robot arm lifts a cup, quality: draft, seed: 42}
POST /v1/videos/sync:
  summary: Render a video and wait for it
  reply: The MP4. The headers `X-Video-Id`, `X-Seed` and `X-Warnings` describe its job.
  idempotent: true
  example: *video
POST /v1/videos/edits:
  summary: Render a video from another
  reply: &queued The new job, which is queued.
  idempotent: true
  example: {prompt: The square turns blue, video: $video}
POST /v1/videos/extensions:
  summary: Extend a video
  reply: *queued
  idempotent: true
  example: {prompt: The square comes to rest, seconds: 1, video: $video}
POST /v1/videos/{video_id}/remix:
  summary: Remix a video
  reply: *queued
  idempotent: true
  example: {prompt: The same scene at dusk}
GET /v1/videos: {summary: List videos, reply: A page of jobs.}
GET /v1/videos/{video_id}: {summary: Get a video's job, reply: The job.}
DELETE /v1/videos/{video_id}: {summary: Delete a video, reply: It is deleted.}
GET /v1/videos/{video_id}/events:
  summary: Follow a video's job
  reply: &events Server-sent events, each of which is the whole job, and then `[DONE]`.
GET /v1/videos/{video_id}/actions: {summary: Download a video's actions, reply: "JSON, CSV or a NumPy array."}
POST /v1/videos/{video_id}/cancel: {summary: Cancel a video, reply: "The job, which has ended."}
GET /v1/videos/{video_id}/content: {summary: Download a video, reply: "The MP4, or the image that `variant` names."}

POST /v1/images/generations:
  summary: Render images
  reply: The images. With `stream` they come as events, and with `response_format` set to `file`, as a file.
  idempotent: true
  example: {prompt: A warehouse aisle at night, quality: draft, response_format: url}
GET /v1/images: {summary: List images, reply: A page of jobs.}
GET /v1/images/{image_id}: {summary: Get a job for images, reply: The job.}
DELETE /v1/images/{image_id}: {summary: Delete a job's images, reply: They are deleted.}
GET /v1/images/{image_id}/events: {summary: Follow a job for images, reply: *events}
POST /v1/images/{image_id}/cancel: {summary: Cancel a job for images, reply: "The job, which has ended."}
GET /v1/images/{image_id}/content/{index}: {summary: Download an image, reply: The image.}

POST /v1/actions/generations:
  summary: Get a robot's next actions
  reply: The actions for each observation. It is msgpack if the request is, or asks for it.
  example:
    parameters: {domain_name: av, action_horizon: 8, num_inference_steps: 4, resolution: "256"}
    input: {task: Drive around the box, observation: {image: $image}}
  form:
    parameters: {domain_name: av, action_horizon: 8, num_inference_steps: 4, resolution: "256"}
    input: {task: Drive around the box}
GET /v1/actions/metadata:
  summary: Describe the policy
  reply: Its `input`, `output`, `defaults` and `capabilities`, as SGLang's clients read them.

POST /v1/files:
  summary: Upload a file
  reply: The file's record.
  example: {purpose: user_data, expires_after: {seconds: 86400}}
GET /v1/files: {summary: List files, reply: A page of records.}
GET /v1/files/{file_id}: {summary: Get a file's record, reply: The record.}
DELETE /v1/files/{file_id}: {summary: Delete a file, reply: It is deleted.}
GET /v1/files/{file_id}/content: {summary: Download a file, reply: Its bytes.}

GET /v1/models: {summary: List models, reply: The models.}
GET /v1/models/{model}: {summary: Get a model, reply: The model.}
GET /health: {summary: See that the server is up, reply: It listens.}
GET /v1/health/ready: {summary: See that its models are ready, reply: They are loaded.}
GET /metrics: {summary: Get the metrics, reply: The gateway's and the engines' metrics.}
