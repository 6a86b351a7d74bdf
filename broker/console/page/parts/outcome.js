// What the user does, and how it went.

import { el, update } from "./dom.js";
import { form } from "./widgets.js";

/**
 * @import { Child } from "./dom.js"
 *
 * @typedef {() => Promise<Child | Child[]>} Action Resolves to what should be said.
 */

const DOUBLE_PRESS_MS = 500;
const BUSY = "Not sent: the action before it has yet to be answered.";

/** A line that reports how something went, and takes no room while there is nothing to say. */
export class Outcome {
  element = el("p", { class: "outcome", role: "status" });
  #isBusy = false;

  /** @param {Child[]} words */
  say(...words) {
    this.element.classList.remove("problem");
    update(this.element, ...words);
  }

  /** @param {unknown} error Nothing clears the line. */
  report(error) {
    this.element.classList.add("problem");
    update(this.element, error instanceof Error ? error.message : String(error || ""));
  }

  /**
   * Is refused while an earlier action is under way.
   * @param {Action} action
   * @param {() => boolean} isCurrent Whether a success is still worth telling. A failure always is.
   */
  async of(action, isCurrent = () => true) {
    if (this.#isBusy) return this.report(BUSY);
    this.#isBusy = true;
    this.say("Waiting for the answer…");
    try {
      const words = [await action()].flat();
      this.say(...(isCurrent() ? words : []));
    } catch (error) {
      this.report(error);
    }
    this.#isBusy = false;
  }

  /**
   * A form whose outcome this is, until its fields are edited. Submitting it twice in quick
   * succession counts once, however fast the node answers.
   * @param {Action} action
   * @param {Child[]} children
   */
  form(action, ...children) {
    let edits = 0;
    let last = { edits: -1, time: 0 };
    const submit = () => {
      const now = { edits, time: performance.now() };
      if (last.edits === edits && now.time - last.time < DOUBLE_PRESS_MS) return;
      last = now;
      void this.of(action, () => edits === now.edits);
    };
    const fields = form("stack", submit, ...children);
    fields.addEventListener("input", () => {
      edits++;
      if (!this.#isBusy) this.say();
    });
    return fields;
  }
}

/**
 * A button that does something once at a time, and reports how it went.
 * @param {string} label
 * @param {Outcome} outcome
 * @param {Action} action
 * @param {string} [question] Asked first, for what cannot be undone.
 */
export function actionButton(label, outcome, action, question) {
  const onclick = () => {
    if (!question || confirm(question)) void outcome.of(action);
  };
  return el("button", { type: "button", class: question && "danger", onclick }, label);
}

/**
 * The second half of a double click would act again, perhaps on a row that has just moved up, and
 * so would a held Enter key. Buttons of the class "step" are meant to be pressed over and over.
 */
export function ignoreRepeatedPresses() {
  /** @type {(event: Event, controls: string) => void} */
  const ignore = (event, controls) => {
    if (!(event.target instanceof Element) || !event.target.closest(controls)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  const first = { capture: true };
  addEventListener("click", (it) => it.detail > 1 && ignore(it, "button:not(.step)"), first);
  addEventListener(
    "keydown",
    (it) => it.repeat && it.key === "Enter" && ignore(it, "button:not(.step), input"),
    first,
  );
}
