// A client's ephemeral registry ids. The node keeps them only while a lost connection's session
// lingers, so they are registered again on the next one.

import { isClosed } from "./errors.js";

/**
 * @import { Register } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

export class EphemeralIds {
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
            if (!isClosed(error)) session.onError(error);
          });
      }
    });
  }

  /** @param {Register} request */
  registered(request) {
    this.forget(request);
    if (request.ephemeral) this.#held.add({ ...request, ids: [...request.ids] });
  }

  /**
   * Takes the fields of a `register`, an `unregister` or a `delete`.
   * @param {{ domain?: string, registry?: string, set?: string, ids?: string[] }} request
   */
  forget({ domain = "", registry, set, ids }) {
    if (this.#held.size === 0) return;
    const gone = new Set(ids);
    for (const held of this.#held) {
      const isSameRegistry = (held.domain ?? "") === domain && held.registry === registry;
      if (!isSameRegistry || (set && set !== held.set)) continue;
      held.ids = ids ? held.ids.filter((id) => !gone.has(id)) : [];
      if (held.ids.length === 0) this.#held.delete(held);
    }
  }
}
