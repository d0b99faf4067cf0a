// One turn of a conversation: its question, and its answer as it streams in.
//
// A turn is plain data, so that it can be kept: `{ id, question, thought, text, media, warnings, status, error }`.

import { events, persistently, post } from "./api.js";
import { errorMessage, fill, h, refill, warningList } from "./dom.js";
import { momentStrip } from "./moments.js";

// 1:05, 0:01:05.5, 3.5 s and 12 seconds.
const TIME = /((?<![\w:.])(?:\d+(?::[0-5]\d){1,2}(?:\.\d+)?(?![\w:])|\d+(?:\.\d+)? ?(?:seconds?|secs?|s)\b))/;

export function answerCard(turn, about, seek) {
  const status = h("span", { class: "hint", role: "status" }, turn.status);
  const [thought, text] = [h("p", { class: "thought" }, turn.thought), h("p", { class: "text" })];
  const thinking = h("details", { hidden: !turn.thought }, h("summary", {}, "Thinking"), thought);
  const [errors, seen] = [h("div", {}), h("div", { class: "stack" })];
  const heading = h("div", { class: "buttons" }, h("h2", { class: "prompt grow" }, turn.question), status);
  const node = h("article", { class: "answer panel stack", tabindex: -1 }, heading, thinking, text, errors, seen);
  const say = (words) => refill(status, words, () => words);

  function showSeen() {
    const strips = turn.media.map((item) => momentStrip(item, about, seek));
    fill(seen, strips, warningList(turn.warnings));
  }

  function showEnd() {
    say(turn.status);
    fill(text, about?.seconds ? withTimeLinks(turn.text, about.seconds, seek) : turn.text);
    fill(errors, turn.error && errorMessage({ message: turn.error }));
  }

  function add({ reasoning, content }) {
    if (reasoning) {
      thinking.hidden = false;
      turn.thought += reasoning;
      thought.append(reasoning);
      say("Thinking");
    }
    if (content) {
      const more = turn.text ? content : content.trimStart();
      turn.text += more;
      text.append(more);
      say("Answering");
    }
  }

  async function stream(request, earlier, signal) {
    say("Waiting for the earlier answer");
    await Promise.race([earlier, new Promise((resolve) => signal.addEventListener("abort", resolve))]);
    say(about ? "Looking" : "Reading");
    const send = () => post("v1/chat/completions", { ...request(), stream: true }, { signal });
    const wait = ({ code }) => say(`Waiting for the ${code === "model_not_ready" ? "reasoner" : "server"}`);
    const response = await persistently(send, signal, wait);
    signal.throwIfAborted();
    let ending;
    for await (const { media, warnings, choices } of events(response)) {
      if (media) {
        Object.assign(turn, { media, warnings });
        showSeen();
      }
      if (choices[0]) add(choices[0].delta);
      ending = choices[0]?.finish_reason ?? ending;
    }
    return ending === "length" ? "Cut off at the token limit" : "Done";
  }

  /** Once `earlier` has ended. Resolves when this has, with the error if there was one. */
  async function ask(request, earlier) {
    const controller = new AbortController();
    const stop = h("button", { class: "small", onclick: () => controller.abort() }, "Stop");
    const working = h("progress", { "aria-label": "The model is working" });
    heading.append(stop);
    heading.after(working);
    node.ariaBusy = "true";
    let failure;
    try {
      turn.status = await stream(request, earlier, controller.signal);
    } catch (error) {
      failure = controller.signal.aborted ? null : error;
      const isCut = failure?.code === "unreachable";
      if (failure) turn.error = isCut ? "The answer broke off before it was whole. Ask again." : error.message;
      turn.status = failure ? "Failed" : "Stopped";
    }
    showEnd();
    node.ariaBusy = "false";
    if (document.activeElement === stop) node.focus();
    for (const part of [stop, working]) part.remove();
    return failure;
  }

  showSeen();
  showEnd();
  return Object.assign(node, { ask });
}

function withTimeLinks(text, length, seek) {
  return text.split(TIME).map((piece, index) => {
    const seconds = piece.split(":").reduce((sum, part) => 60 * sum + parseFloat(part), 0);
    const isTime = index % 2 && seconds <= length;
    return isTime ? h("button", { class: "time", title: "Go there", onclick: () => seek(seconds) }, piece) : piece;
  });
}
