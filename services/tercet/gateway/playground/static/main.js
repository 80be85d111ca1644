/** The page: its forms, and the conversation that they drive. */

import { modelName, tracedChat } from "./api.js";
import { byId, element } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { Reply } from "./reply.js";

const turns = byId("turns");
const setup = byId("setup").elements;
const draft = byId("composer").elements.text;
const keyField = byId("api-key");
const noTrace = byId("no-trace");

/** The exchanges that finished. One that fails or is stopped stays on the page only. */
let history = [];
/** Aborts the exchange under way, if there is one. */
let underWay = null;

async function exchange(text) {
  const controller = new AbortController();
  const { signal } = controller;
  const stopped = new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
  stopped.catch(() => {}); // It is awaited only while tool results are.
  setUnderWay(controller);
  turns.append(element("p", "user", text));
  const messages = [...history, { role: "user", content: text }];
  let reply;
  try {
    for (;;) {
      reply = addReply();
      await fill(reply, messages, signal);
      messages.push(reply.message);
      if (!reply.message.tool_calls?.length) break;
      draft.placeholder = "Give the tool's result above, or stop";
      messages.push(...(await Promise.race([reply.askForResults(), stopped])));
    }
    history = messages;
  } catch (error) {
    reply.complain(signal.aborted ? "Stopped. The model will not remember this." : error.message);
    for (const input of reply.node.querySelectorAll("input")) input.disabled = true;
    if (!signal.aborted) draft.value ||= text;
  } finally {
    setUnderWay(null);
  }
}

function addReply() {
  const reply = new Reply({ bound: Boolean(setup.schema.value.trim()), onShowTrace: openTrace });
  turns.append(reply.node);
  turns.scrollTop = turns.scrollHeight;
  return reply;
}

async function fill(reply, messages, signal) {
  const system = setup.system.value.trim();
  const body = {
    messages: system ? [{ role: "system", content: system }, ...messages] : messages,
    // As text: parsing would reorder numeric keys and round large integers.
    tools: setup.tools.value,
    schema: setup.schema.value,
    temperature: numberIn(setup.temperature),
    max_tokens: numberIn(setup.max_tokens),
  };
  reply.node.ariaBusy = "true";
  try {
    for await (const message of tracedChat(body, keyField.value.trim(), signal)) {
      const following = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 60;
      if (message.prompt) selectTrace(reply);
      reply.add(message);
      if (following) turns.scrollTop = turns.scrollHeight;
    }
  } finally {
    reply.node.ariaBusy = "false";
  }
}

const numberIn = (input) => (input.value === "" ? null : input.valueAsNumber);

function selectTrace(reply) {
  turns.querySelector(".traced")?.classList.remove("traced");
  reply.node.classList.add("traced");
  byId("trace").replaceChildren(reply.trace.node);
}

function openTrace(reply) {
  selectTrace(reply);
  byId("show-trace").checked = true;
  reply.trace.reveal();
}

function setUnderWay(controller) {
  underWay = controller;
  byId("send").hidden = Boolean(controller);
  byId("stop").hidden = !controller;
  draft.placeholder = "Message the model";
  if (!controller && document.activeElement === document.body) draft.focus();
}

function checkJson(editor) {
  let problem = "";
  try {
    if (editor.value.trim()) JSON.parse(editor.value.replace(/^\uFEFF/, ""));
  } catch (error) {
    problem = error.message;
  }
  editor.setCustomValidity(problem);
  editor.nextElementSibling.value = problem;
}

function exampleButton({ title, note, text, tools = "", schema = "" }) {
  const button = element("button", "", title, element("small", "", note));
  button.onclick = () => {
    setup.tools.value = tools;
    setup.schema.value = schema;
    [setup.tools, setup.schema].forEach(checkJson);
    exchange(text);
  };
  return button;
}

async function showModel() {
  try {
    byId("model").textContent = await modelName(keyField.value.trim());
  } catch (error) {
    byId("model").textContent = error.status === 401 ? "This server needs a key." : error.message;
    if (error.status === 401) keyField.hidden = false;
  }
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = draft.value.trim();
  if (!text || underWay) return;
  draft.value = "";
  exchange(text);
};
draft.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  draft.form.requestSubmit();
};
byId("stop").onclick = () => underWay.abort();
byId("new-chat").onclick = () => {
  underWay?.abort();
  history = [];
  turns.replaceChildren();
  byId("trace").replaceChildren(noTrace);
  byId("show-chat").checked = true;
};
for (const editor of [setup.tools, setup.schema]) editor.oninput = () => checkJson(editor);
keyField.onchange = showModel;
byId("examples").append(...EXAMPLES.map(exampleButton));
draft.focus();
showModel();
