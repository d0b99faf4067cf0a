// One question, and its answer as it streams in.

import { events, persistently, post } from "./api.js";
import { errorMessage, fill, h, refill, warningList } from "./dom.js";
import { momentStrip } from "./moments.js";

export function answerCard({ question, about, request, seek, controller }) {
  const { signal } = controller;
  const status = h("span", { class: "hint", role: "status" });
  const stop = h("button", { class: "small", onclick: () => controller.abort() }, "Stop");
  const [thought, text] = [h("p", { class: "thought" }), h("p", { class: "text" })];
  const thinking = h("details", { hidden: true }, h("summary", {}, "Thinking"), thought);
  const [errors, seen] = [h("div", {}), h("div", { class: "stack" })];
  const heading = h("div", { class: "buttons" }, h("h2", { class: "prompt grow" }, question), status, stop);
  const node = h("article", { class: "answer panel stack", tabindex: -1 }, heading, thinking, text, errors, seen);
  const say = (words) => refill(status, words, () => words);

  async function stream() {
    // An upload goes on after Stop, for the next question.
    const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
    const body = await Promise.race([request(say), stopped]);
    say("Looking");
    const send = () => post("v1/chat/completions", body, { signal });
    const wait = ({ code }) => say(`Waiting for the ${code === "model_not_ready" ? "reasoner" : "server"}`);
    const response = await persistently(send, signal, wait);
    signal.throwIfAborted();
    let ending;
    for await (const chunk of events(response)) {
      if (chunk.media)
        fill(
          seen,
          chunk.media.map((item) => momentStrip(item, about, seek)),
          warningList(chunk.warnings),
        );
      const [choice] = chunk.choices;
      if (choice) add(choice.delta);
      ending = choice?.finish_reason ?? ending;
    }
    return ending === "length" ? "Cut off at the token limit" : "Done";
  }

  function add({ reasoning, content }) {
    if (reasoning) {
      thinking.hidden = false;
      thought.append(reasoning);
      say("Thinking");
    }
    if (content) {
      text.append(text.textContent ? content : content.trimStart());
      say("Answering");
    }
  }

  node.ariaBusy = "true";
  stream()
    .catch((error) => {
      if (signal.aborted) return "Stopped";
      fill(errors, errorMessage(error));
      return "Failed";
    })
    .then((ending) => {
      say(ending);
      node.ariaBusy = "false";
      if (document.activeElement === stop) node.focus();
      stop.remove();
    });
  return node;
}
