import { el } from "./dom.js";

/** Previous and Next over the protocol's pages. */
export class Pager {
  /**
   * The pages that led here, the present one last. The first has no name.
   * @type {string[]}
   */
  #trail = [];
  /** @type {string | undefined} */
  #next;
  #back;
  #forward;

  /** @param {() => void} reload */
  constructor(reload) {
    /** @type {(label: string, move: () => unknown) => HTMLButtonElement} */
    const button = (label, move) => {
      const onclick = () => {
        if (!move()) return;
        this.#next = undefined;
        reload();
      };
      return el("button", { type: "button", class: "step", onclick }, label);
    };
    this.#back = button("Previous", () => this.#trail.pop());
    this.#forward = button("Next", () => this.#next && this.#trail.push(this.#next));
    this.element = el("span", { class: "tools", hidden: true }, this.#back, this.#forward);
  }

  /**
   * Reads the present page, or the last before it that has anything left.
   * @template {{ next?: string }} Reply
   * @param {(page: string | undefined) => Promise<Reply>} ask
   * @param {(reply: Reply) => unknown[]} rowsOf
   * @returns {Promise<Reply>}
   */
  async read(ask, rowsOf) {
    const page = this.#trail.at(-1);
    let reply = await ask(page);
    while (rowsOf(reply).length === 0 && reply.next) reply = await ask(reply.next);
    if (page !== this.#trail.at(-1)) return this.read(ask, rowsOf);
    if (rowsOf(reply).length === 0 && this.#trail.pop()) return this.read(ask, rowsOf);
    this.#next = reply.next;
    // A button that is really disabled would drop the focus.
    this.#back.ariaDisabled = String(this.#trail.length === 0);
    this.#forward.ariaDisabled = String(!reply.next);
    this.element.hidden = this.#trail.length === 0 && !reply.next;
    return reply;
  }

  rewind() {
    this.#trail = [];
  }
}
