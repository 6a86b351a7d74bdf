export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Between attempts to reconnect, or to claim, while something is held. */
export const CLAIM_PAUSE_MS = 400;

/**
 * The pause before another try: it doubles from about 50 ms to about 3 s, and is spread so that
 * a restarted node's clients do not all return at once.
 * @param {number} failures
 */
export function backoff(failures) {
  return Math.min(50 * 2 ** failures, 3000) * (0.5 + Math.random());
}

/** A sleep that can be cut short, for one sleeper. A ring while nobody sleeps is not lost. */
export class Alarm {
  #rung = false;
  #wake = () => {};

  ring() {
    this.#rung = true;
    this.#wake();
  }

  /** @param {number} ms */
  async sleep(ms) {
    if (!this.#rung && ms > 0) {
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS));
        this.#wake = () => resolve(clearTimeout(timer));
      });
    }
    this.#rung = false;
  }
}
