// The tokens that a client logs in with. Each connection gets a fresh one, and so does a connection
// whose token is about to expire. Times come from the node, as a browser's clock may be wrong.

import { BlasterError } from "./errors.js";
import { MAX_TIMER_MS } from "./time.js";

/** @import { ConnectOptions } from "./options.js" */

const SUPPLY_MS = 30_000;
const LEAST_PAUSE_MS = 250;

export class Tokens {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #token;
  #greet;
  #onError;

  /**
   * @param {ConnectOptions["token"]} token
   * @param {(token?: string) => Promise<{ expiresIn?: number }>} greet Sends `hello` again.
   * @param {(error: unknown) => void} onError
   */
  constructor(token, greet, onError) {
    this.#token = token;
    this.#greet = greet;
    this.#onError = onError;
  }

  /** Rejects with `unavailable`, since whatever issues tokens may be out of reach for a while. */
  async fresh() {
    if (typeof this.#token !== "function") return this.#token;
    let timer;
    const tooLate = new Promise((_, reject) => {
      timer = setTimeout(reject, SUPPLY_MS, `no answer in ${SUPPLY_MS / 1000} s`);
    });
    try {
      const token = await Promise.race([this.#token(), tooLate]);
      if (typeof token === "string" && token) return token;
      throw new TypeError("it must return a token, as a string");
    } catch (error) {
      throw new BlasterError("unavailable", `the token function failed: ${error}`);
    } finally {
      clearTimeout(timer);
    }
  }

  /**
   * Renews when two thirds of the time have passed, and goes on so with what is left if that fails.
   * @param {number | undefined} expiresIn
   */
  keepFresh(expiresIn) {
    if (typeof this.#token !== "function" || expiresIn === undefined) return;
    const expiry = performance.now() + expiresIn;
    const pause = Math.min(Math.max((expiresIn * 2) / 3, LEAST_PAUSE_MS), MAX_TIMER_MS);
    const timer = (this.#timer = setTimeout(async () => {
      const isWanted = () => this.#timer === timer;
      try {
        const token = await this.fresh();
        const hello = isWanted() ? await this.#greet(token) : {};
        if (isWanted()) this.keepFresh(hello.expiresIn);
      } catch (error) {
        if (!isWanted()) return;
        this.keepFresh(expiry - performance.now());
        this.#onError(error);
      }
    }, pause));
  }

  /** The connection has ended. */
  stop() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
