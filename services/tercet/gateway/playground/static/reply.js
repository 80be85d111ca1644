/** One assistant turn in the chat. */

import { element } from "./dom.js";
import { duration, Trace } from "./trace.js";

export class Reply {
  node = element("div", "assistant");
  trace = new Trace();
  /** The turn as history, once it has finished. */
  message = null;
  #cards = new Map();

  constructor({ bound, onShowTrace }) {
    this.node.classList.toggle("bound", bound);
    this.onShowTrace = onShowTrace;
  }

  /** Takes the next message of the traced reply. */
  add(message) {
    this.trace.add(message);
    for (const event of message.events ?? []) this.#show(event);
    if (message.finish) this.#finish(message);
  }

  complain(text) {
    this.node.append(element("p", "problem", text));
  }

  /** Puts a result field under each call, and resolves to the tool turns once all are sent. */
  askForResults() {
    const cards = this.node.querySelectorAll(".call:not(.aborted)");
    const results = this.message.tool_calls.map(async (call, place) => ({
      role: "tool",
      tool_call_id: call.id,
      content: await askForResult(cards[place], call.function.name),
    }));
    this.node.querySelector("input").focus();
    return Promise.all(results);
  }

  #show({ kind, index, text, reason }) {
    switch (kind) {
      case "reasoning":
      case "content":
        if (this.node.lastChild?.className !== kind) this.node.append(element("p", kind));
        this.node.lastChild.append(text);
        break;
      case "call_start":
        this.#cards.set(index, this.#addCard(element("b", "", text), element("code", "")));
        break;
      case "call_arguments":
      case "call_end":
        this.#cards.get(index).querySelector("code").append(text);
        break;
      case "call_aborted": {
        const card = this.#cards.get(index) ?? this.#addCard();
        card.classList.add("aborted");
        card.replaceChildren(element("code", "", text), element("p", "problem", reason));
      }
    }
  }

  #addCard(...children) {
    return this.node.appendChild(element("div", "call", ...children));
  }

  #finish({ message, finish, seconds }) {
    this.message = message;
    for (const part of finish.unenforced) this.complain(`Not enforced: ${part}`);
    if (finish.reason === "length") this.complain("Cut off by the token limit.");
    const summary = element("button", "summary");
    summary.append(`${finish.output_tokens} tokens in ${duration(seconds.total)}`);
    summary.onclick = () => this.onShowTrace(this);
    this.node.append(summary);
  }
}

function askForResult(card, name) {
  const input = element("input", "");
  Object.assign(input, { placeholder: "What does it return?", ariaLabel: `Result of ${name}` });
  const form = card.appendChild(element("form", "", input, element("button", "", "Return")));
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      input.disabled = true;
      card.parentNode.querySelector("input:enabled")?.focus();
      resolve(input.value);
    };
  });
}
