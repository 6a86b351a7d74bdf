// A client's ephemeral registry ids. The node keeps them only while a lost connection's session
// lingers, so they are registered again on the next one.

import { isClosed } from "./errors.js";

/**
 * @import { Register, Unregister } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

export class Presence {
  /** @type {Set<Register>} */
  #held = new Set();

  /** @param {Session} session */
  constructor(session) {
    session.holders.add(() => this.#held.size > 0);
    session.watch((state) => {
      if (state !== "reconnecting") return;
      for (const held of this.#held) {
        const current = () => held;
        session
          .restore("register", current, () => this.#held.has(held))
          .catch((error) => {
            if (!isClosed(error)) console.error("blaster: ephemeral ids were lost:", error);
          });
      }
    });
  }

  /** @param {Register} request */
  registered(request) {
    this.unregistered(request);
    if (request.ephemeral) this.#held.add({ ...request, ids: [...request.ids] });
  }

  /** @param {Unregister} request */
  unregistered({ domain = "", registry, set, ids }) {
    if (this.#held.size === 0) return;
    const gone = new Set(ids);
    for (const held of this.#held) {
      const isSameRegistry = (held.domain ?? "") === domain && held.registry === registry;
      if (!isSameRegistry || (set && set !== held.set)) continue;
      held.ids = held.ids.filter((id) => !gone.has(id));
      if (held.ids.length === 0) this.#held.delete(held);
    }
  }
}
