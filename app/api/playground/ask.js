// The Ask view. Each video or image has a conversation of its own.

import { get, pathOf } from "./api.js";
import { conversationAbout, forgetConversation } from "./conversation.js";
import { confirmed } from "./dialog.js";
import { $, fill } from "./dom.js";
import { Drop } from "./drop.js";
import { has, onModels } from "./engines.js";
import { Form } from "./form.js";
import { seek } from "./player.js";

const FOR_ONE_VIDEO = ["start", "end", "fps"];

const subject = new Drop($("#subject"), { onChange: followSubject, onLeave: clearStretch });
const form = new Form($("#question"), subject, { read, send });
let conversation;

export const restoreAsk = () => form.restore();

export async function openAsk(id) {
  if (!id || id === subject.value?.id) return markAddress();
  try {
    subject.pick(await get(pathOf(id)));
    form.fields.question.focus();
  } catch (error) {
    subject.complain(error.message);
  }
}

function clearStretch() {
  for (const name of FOR_ONE_VIDEO) form.fields[name].value = "";
  form.showGivenSettings();
}

function followSubject(value) {
  for (const name of FOR_ONE_VIDEO) form.offer(name, !value?.isImage);
  form.showError(null);
  form.showGivenSettings();
  conversation = conversationAbout(value, (seconds) => seek(subject.video, seconds));
  showConversation();
  markAddress();
}

function markAddress() {
  if (!$("#ask").hidden) history.replaceState(null, "", subject.value?.job ? `#ask/${subject.value.id}` : "#ask");
}

function showConversation() {
  if (conversation.node.parentNode !== $("#turns")) fill($("#turns"), conversation.node);
  $("#answers > .empty").hidden = !conversation.isEmpty;
  $("#conversation").hidden = conversation.isEmpty;
  form.fields.question.placeholder = conversation.isEmpty ? "What happens, and is it plausible?" : "Ask a follow-up";
}

function read() {
  const { question, ...options } = form.values;
  const unusable = subject.value ? null : FOR_ONE_VIDEO.find((name) => name in options);
  if (unusable) throw { param: unusable, message: "it is for a video. Choose one, or leave this empty." };
  const json = { ...options, messages: conversation.messages(subject.value, { question }) };
  return { path: "v1/chat/completions", json, question, options };
}

function send({ question, options }) {
  const asked = conversation;
  form.fields.question.value = "";
  asked.ask(question, subject.value, options).then((failure) => {
    if (!failure || asked !== conversation) return;
    form.fields.question.value ||= question;
    if (failure.isRefusal) form.showError(failure);
    showConversation();
  });
  showConversation();
}

$("#new-conversation").addEventListener("click", async () => {
  if (!(await confirmed("Start a new conversation?", "These questions and answers are deleted.", "Delete"))) return;
  forgetConversation(subject.value?.key ?? "");
  followSubject(subject.value);
  form.fields.question.focus();
});

onModels(() => {
  form.offerModels("reasoner");
  $("#answers").hidden = !has("reasoner");
});
subject.invitation = "Drop a video or an image";
followSubject(null);
