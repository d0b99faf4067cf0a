// The questions and answers about one video or image. The browser keeps them, and sends them with each question.

import { answerCard } from "./answer.js";
import { randomToken } from "./api.js";
import { h, reveal } from "./dom.js";
import { keepFor, keptFor } from "./memory.js";

const open = new Map();

/** One that is answering goes on while another is shown. */
export function conversationAbout(source, seek) {
  const key = source?.key ?? "";
  if (!open.get(key)?.isAnswering) open.set(key, new Conversation(key, source, seek));
  return open.get(key);
}

export function forgetConversation(key) {
  open.get(key)?.end();
  open.delete(key);
  keepFor("conversations", key, null);
}

class Conversation {
  #key;
  #seek;
  #turns;
  #latest = Promise.resolve();
  #unanswered = 0;

  constructor(key, source, seek) {
    [this.#key, this.#seek, this.#turns] = [key, seek, keptFor("conversations", key) ?? []];
    const cards = this.#turns.map((turn) => answerCard(turn, source, seek));
    this.node = h("div", { class: "stack" }, cards.reverse());
  }

  get isEmpty() {
    return !this.#turns.length;
  }

  get isAnswering() {
    return this.#unanswered > 0;
  }

  /** With the turns before `turn` that got an answer. */
  messages(source, turn) {
    const earlier = this.#turns.slice(0, this.#turns.includes(turn) ? this.#turns.indexOf(turn) : undefined);
    const messages = [...earlier.filter(({ text, error }) => text && !error), turn].flatMap((one) => [
      { role: "user", content: one.question },
      ...(one === turn ? [] : [{ role: "assistant", content: one.text }]),
    ]);
    const media = source && { type: "file", file: { file_id: source.id } };
    if (media) messages[0].content = [media, { type: "text", text: messages[0].content }];
    return messages;
  }

  /** After the answers that are under way. Resolves with the error if it fails, and keeps no turn that is refused. */
  async ask(question, source, options) {
    // If the page closes first, this is how it stays.
    const turn = { id: randomToken(), question, thought: "", text: "", media: [], warnings: [], status: "Stopped" };
    const card = answerCard(turn, source, this.#seek);
    this.#turns.push(turn);
    this.node.prepend(card);
    reveal(card);
    this.#unanswered++;
    const answering = card.ask(() => ({ ...options, messages: this.messages(source, turn) }), this.#latest);
    this.#latest = Promise.all([this.#latest, answering]);
    if (source) source.inUse = this.#latest;
    const failure = await answering;
    this.#unanswered--;
    if (failure?.isRefusal) {
      this.#turns = this.#turns.filter((other) => other !== turn);
      card.remove();
    }
    this.save();
    return failure;
  }

  /** With what another tab has added meanwhile. */
  save() {
    const all = new Map([...(keptFor("conversations", this.#key) ?? []), ...this.#turns].map((it) => [it.id, it]));
    if (!this.isEmpty) keepFor("conversations", this.#key, [...all.values()]);
  }

  end() {
    this.#turns = [];
    for (const stop of this.node.querySelectorAll("[aria-busy=true] > .buttons button")) stop.click();
  }
}

addEventListener("beforeunload", (event) => [...open.values()].some((it) => it.isAnswering) && event.preventDefault());
addEventListener("pagehide", () => open.forEach((conversation) => conversation.isAnswering && conversation.save()));
document.addEventListener("renderdeleted", ({ detail }) => forgetConversation(detail));
