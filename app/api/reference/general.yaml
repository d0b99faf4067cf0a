introduction: |
  This server answers questions about images and videos with Cosmos-Reason, and renders images, video, sound and robot
  actions with Cosmos3. It speaks OpenAI's API, so an OpenAI client needs only this server's address, with `/v1`.

  **To try a route,** open it, press *Try it out* and then *Execute*. Each JSON example runs as it stands, and carries its
  own media. A form needs your file, and a route with an id in its path needs the `id` from an earlier reply.
  Start with `POST /v1/chat/completions` or
  `POST /v1/videos`. Under *Schema*, the common fields come first.

  - `model` is optional. The default is the first reasoner or generator.
  - A field that is `null` counts as not set. An unknown field is refused, and the error suggests the nearest name.
  - Wherever an image or a video goes, you can send an HTTP or `data:` URL, or the id of an upload or a render.
  - A reply's `warnings` name each value that was adjusted or had no effect.
  - If the server has keys, send one as `Authorization: Bearer KEY`.

  Robots can also open a websocket at `/` or `/v1/realtime/robot/openpi`, which speak OpenPI's protocol.

key: One of the server's API keys. A server that was started with none needs none, and nor do the health routes.

form: A form takes every field of the JSON body too, with objects as JSON text. These are the usual ones.

tags:
  chat: Ask about text, images and videos.
  videos: Render a video, and follow its job.
  images: Render images.
  analyses: Ask one question of long footage or a camera, or find events in it.
  scores: Have the reasoner judge a video or an image.
  responses: Chat, with the conversation kept on the server. Agent frameworks use this.
  actions: A robot's next actions, without a job or a video.
  files: Upload media once, and use it by its id.
  models: What this server serves.
  health: For probes and monitoring.

errors:
  4XX: The request has a mistake, lacks a key, names something that is not there, or is over a limit.
  5XX: The render failed, or an engine or the storage is not ready. `Retry-After` says if waiting will help.

parameters:
  video_id: The `id` of a video's job or take, from `POST /v1/videos` or the list.
  image_id: The `id` of a job for images, from its reply, its `X-Video-Id` header or the list.
  analysis_id: The `id` from `POST /v1/analyses`.
  finding_id: The `id` of one of its findings.
  response_id: The `id` from `POST /v1/responses`.
  file_id: The `id` from `POST /v1/files`.
  index: Which of the job's images, from 0.
  model: A served name or an alias, from `GET /v1/models`.
  after: The `last_id` of the page before.
  limit: The most items on a page.
  order: "`desc` gives the newest first."
  status: Only the jobs that have this status.
  purpose: Only the files that were uploaded with this label.
  variant: The MP4, one frame, a sheet of frames, or what the model now predicts while it renders.
  format: The kind of file.
  signature: Of a signed URL.
  stream: Only false, since a response's events are not stored.
  starting_after: Refused, since a response's events are not stored.
  Idempotency-Key: Makes a retry safe. The same request with the same key gives the same job, which outlasts a disconnect.
