// The Ask view. Each question stands alone, with the video or image that is chosen at the time.

import { answerCard } from "./answer.js";
import { get, post, remove } from "./api.js";
import { $, errorMessage, fill, reveal, setOptions, submitOnControlEnter } from "./dom.js";
import { Drop } from "./drop.js";
import { has, modelsAs, onModels } from "./engines.js";

const form = $("#question");
const fields = form.elements;
const subject = new Drop($("#subject"), $("#ask"), followSubject);
/** The promise of the chosen file's id on the server, from the first question about it on. */
let upload = null;
let answering = new AbortController();

export async function openAsk(id) {
  if (!id || id === subject.value?.job?.id) return;
  try {
    subject.pick(await get(`v1/videos/${id}`));
    fields.question.focus();
  } catch (error) {
    fill($("#question-error"), errorMessage(error));
  }
}

function followSubject(value) {
  discardUpload();
  fill($("#question-error"));
  for (const name of ["start", "end", "fps"]) {
    fields[name].disabled = fields[name].closest("label").hidden =
      Boolean(value?.isImage) && value.file.type !== "image/gif";
  }
  if (!$("#ask").hidden) history.replaceState(null, "", value?.job ? `#ask/${value.job.id}` : "#ask");
}

function discardUpload() {
  upload?.then((id) => remove(`v1/files/${id}`, { keepalive: true })).catch(() => {}); // Nobody waits for it.
  upload = null;
}

async function partFor({ job, file }, onStatus) {
  if (job) return { type: "video_url", video_url: { url: job.id } };
  if (!upload) onStatus("Uploading");
  const started = (upload ??= post("v1/files", { file, purpose: "playground" }).then(
    async (reply) => (await reply.json()).id,
  ));
  try {
    return { type: "file", file: { file_id: await started } };
  } catch (error) {
    if (upload === started) upload = null;
    throw error;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [question, about] = [fields.question.value, subject.value];
  const names = about ? ["model", "max_tokens", "start", "end", "fps"] : ["model", "max_tokens"];
  const given = names.map((name) => fields[name]).filter((input) => input.value && !input.disabled);
  const options = Object.fromEntries(
    given.map((input) => [input.name, input.type === "number" ? input.valueAsNumber : input.value]),
  );
  if (fields.reasoning.checked) options.reasoning = true;

  async function request(onStatus) {
    const content = [...(about ? [await partFor(about, onStatus)] : []), { type: "text", text: question }];
    return { ...options, messages: [{ role: "user", content }], stream: true };
  }

  function seek(seconds) {
    if (subject.value !== about || !subject.video) return;
    subject.video.pause();
    subject.video.currentTime = seconds;
    subject.video.scrollIntoView({ block: "nearest" });
  }

  answering.abort();
  answering = new AbortController();
  const card = answerCard({ question, about, request, seek, controller: answering });
  $("#answers > .empty")?.remove();
  $("#answers").prepend(card);
  reveal(card);
});

onModels(() => {
  form.hidden = $("#answers").hidden = !has("reasoner");
  $("#no-reasoner").hidden = has("reasoner");
  setOptions(
    fields.model,
    modelsAs("reasoner").map(({ id }) => id),
  );
  fields.model.closest("label").hidden = fields.model.length < 2;
});

subject.invitation = "Drop a video or an image";
submitOnControlEnter(form);
addEventListener("pagehide", discardUpload);
document.addEventListener("videodeleted", ({ detail }) => detail === subject.value?.job?.id && subject.clear());
