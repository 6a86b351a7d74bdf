// How a message or a job is shown. Only a bounded part of a payload ever enters the page.

import { openDialog } from "./dialog.js";
import { el } from "./dom.js";
import { bytes, clip, count } from "./format.js";

/** @typedef {{ data: string | Uint8Array }} Payload */

const PREVIEW_CHARS = 160;
const FULL_CHARS = 10_000;

/**
 * @param {Payload} payload
 * @param {number} length
 */
function shown({ data }, length) {
  if (typeof data === "string") return clip(data, length);
  const digits = [...data.subarray(0, length)].map((byte) => byte.toString(16).padStart(2, "0"));
  return `${bytes(data.length)} of binary: ${digits.join(" ")}`;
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
  const headers = Object.entries(payload.headers ?? {});
  const terms = [
    ...facts,
    ["Content type", payload.contentType],
    ...headers.map(([name, value]) => [`Header ${name}`, value]),
  ].flatMap(([name = "", value]) => (value ? [el("dt", {}, name), el("dd", {}, value)] : []));
  const { length } = payload.data;
  const unit = typeof payload.data === "string" ? "characters" : "bytes";
  const cut = `These are the first ${count(FULL_CHARS)} of ${count(length)} ${unit}.`;
  return el(
    "div",
    { class: "inspection" },
    el("dl", {}, ...terms),
    length > 0 && el("pre", { tabindex: 0 }, shown(payload, FULL_CHARS)),
    length > FULL_CHARS && el("p", { class: "muted" }, cut),
  );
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
