import { byId, el, refocus } from "./dom.js";
import { button } from "./widgets.js";

/**
 * Shows something over the page until it is dismissed.
 * @param {string} title
 * @param {HTMLElement[]} content
 * @returns {AbortSignal} Aborts when it closes.
 */
export function openDialog(title, ...content) {
  const open = new AbortController();
  const opener = document.activeElement;
  const list = opener?.closest("[tabindex='-1']");
  const onclose = () => {
    open.abort();
    dialog.remove();
    refocus(opener?.isConnected ? opener : list); // Its row may have gone meanwhile.
  };
  const close = button("Close", () => dialog.close());
  /** @type {HTMLDialogElement} */
  const dialog = el(
    "dialog",
    { class: "card", "aria-label": title, onclose },
    el("header", {}, el("h2", {}, title), close),
    ...content,
  );
  byId("view").append(dialog);
  dialog.showModal();
  return open.signal;
}

/**
 * A form's dialog, which starts in its first field.
 * @param {string} title
 * @param {HTMLFormElement} form
 * @param {HTMLElement} outcome
 */
export function openForm(title, form, outcome) {
  openDialog(title, form, outcome);
  refocus(form.elements[0]);
}
