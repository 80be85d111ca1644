/** What each service did for one reply. */

import { byId, element } from "./dom.js";

const ORIGINS = ["sampled", "forced", "drafted"];

export class Trace {
  node = byId("trace-template").content.firstElementChild.cloneNode(true);
  #parts = Object.fromEntries(
    [...this.node.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]),
  );
  #counts = Object.fromEntries(ORIGINS.map((origin) => [origin, 0]));
  #lastRow = { label: null };

  /** Takes the next message of the traced reply. */
  add({ prompt, grammar, tokens = [], events = [], finish, seconds }) {
    if (prompt) this.#showPrompt(prompt, grammar);
    for (const token of tokens) {
      this.#parts.output.append(chip(token.text, token.origin, `${token.id} · ${token.origin}`));
      this.#counts[token.origin] += 1;
    }
    this.#parts.outputLegend.replaceChildren(...legend(this.#counts));
    for (const event of events) this.#showEvent(event);
    if (finish) {
      this.#markCached(finish.cached_tokens);
      this.#showHops(seconds);
    }
  }

  /** Scrolls to the end of the prompt, where the newest turn is. */
  reveal() {
    this.#parts.prompt.scrollTop = this.#parts.prompt.scrollHeight;
  }

  #showPrompt(tokens, grammar) {
    for (const { id, text } of tokens) this.#parts.prompt.append(chip(text, "", id));
    this.#parts.grammar.textContent = grammar;
    this.#parts.grammarBox.hidden = !grammar;
    this.reveal();
  }

  #markCached(cached) {
    const chips = [...this.#parts.prompt.children];
    for (const token of chips.slice(0, cached)) token.classList.add("cached");
    this.#parts.promptLegend.append(...legend({ cached, computed: chips.length - cached }));
  }

  /** Events of one kind in a row share a line, with a chip for each. */
  #showEvent({ kind, text }) {
    if (kind !== this.#lastRow.label) {
      this.#lastRow = { label: kind, values: element("dd", "") };
      this.#parts.events.append(element("dt", "", kind), this.#lastRow.values);
    }
    this.#lastRow.values.append(chip(text, "", kind));
  }

  #showHops({ total, render, grammar, first_token, generate, decode, parse }) {
    const sent = render + grammar;
    const first = sent + first_token;
    const hops = [
      ["tokenizer", "Render the prompt", 0, render],
      ["parser", "Build the grammar", render, grammar],
      ["inference", "First token", sent, first_token],
      ["inference", "Other tokens", first, generate - first_token],
      ["tokenizer", "Decode, summed", first, decode],
      ["parser", "Parse, summed", first, parse],
    ];
    this.#parts.total.textContent = `${duration(total)} in all`;
    for (const [service, label, start, length] of hops) {
      const bar = element("div", "bar");
      bar.style.setProperty("--start", `${(100 * start) / total}%`);
      bar.style.setProperty("--length", `${(100 * Math.min(length, total - start)) / total}%`);
      const cells = [element("span", "", label), element("div", "track", bar)];
      this.#parts.hops.append(
        element("div", `hop ${service}`, ...cells, element("data", "", duration(length))),
      );
    }
  }
}

export function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

function chip(text, className, title) {
  const made = element("span", `token ${className}`, text.replaceAll("\n", "↵\n"));
  made.title = title;
  return made;
}

function legend(counts) {
  return Object.entries(counts).map(([name, count]) => element("span", name, `${count} ${name}`));
}
