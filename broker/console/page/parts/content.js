// How a message or a job is shown. Only a bounded part of a payload ever enters the page.

import { el } from "./dom.js";
import { bytes, clip } from "./format.js";

/** @typedef {{ data: string | Uint8Array }} Payload */

const PREVIEW_CHARS = 160;
const FULL_CHARS = 10_000;
const MAX_HEADERS = 50;

/**
 * @param {Payload} payload
 * @param {number} length
 */
function shown({ data }, length) {
  if (typeof data === "string") return clip(data, length);
  const digits = [...data.subarray(0, length)].map((byte) => byte.toString(16).padStart(2, "0"));
  return clip(`${bytes(data.length)} of binary: ${digits.join(" ")}`, length);
}

/** @param {Payload} payload */
export function preview(payload) {
  if (payload.data.length === 0) return el("span", { class: "muted" }, "(empty)");
  return el("code", {}, shown(payload, PREVIEW_CHARS));
}

/**
 * The payload, under what else is known of it.
 * @param {Payload & { contentType?: string, headers?: Record<string, string> }} payload
 * @param {[name: string, value: string | undefined][]} facts
 */
export function inspection(payload, facts) {
  const headers = Object.entries(payload.headers ?? {}).slice(0, MAX_HEADERS);
  const terms = [
    ...facts,
    ["Content type", payload.contentType],
    ...headers.map(([name, value]) => [`Header ${name}`, value]),
  ].flatMap(([name = "", value]) =>
    value ? [el("dt", {}, clip(name, PREVIEW_CHARS)), el("dd", {}, clip(value, FULL_CHARS))] : [],
  );
  return el(
    "div",
    { class: "inspection" },
    el("dl", {}, ...terms),
    el("pre", { tabindex: 0 }, shown(payload, FULL_CHARS)),
  );
}

/**
 * Shows something over the page until it is dismissed.
 * @param {string} title
 * @param {HTMLElement[]} content
 * @returns {AbortSignal} Aborts when it closes.
 */
export function openDialog(title, ...content) {
  const open = new AbortController();
  const onclose = () => {
    open.abort();
    dialog.remove();
  };
  const close = el("button", { onclick: () => dialog.close() }, "Close");
  /** @type {HTMLDialogElement} */
  const dialog = el(
    "dialog",
    { class: "card", "aria-label": title, onclose },
    el("header", {}, el("h2", {}, title), close),
    ...content,
  );
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  return open.signal;
}

/**
 * A payload's first line, which opens the whole.
 * @param {string} title
 * @param {Parameters<typeof inspection>} what
 */
export function inspectable(title, ...what) {
  const content = inspection(...what); // Built now, so that a large payload is not held.
  const onclick = openDialog.bind(undefined, title, content);
  return el("button", { class: "plain", title: "Inspect", onclick }, preview(what[0]));
}
