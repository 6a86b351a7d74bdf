// `stop` and `close` wait for the running jobs. A handler that calls them would wait for itself.

import { Alarm } from "./time.js";

/**
 * @typedef {{ isRunning: boolean }} Run
 *
 * @typedef {object} Handlers
 * @property {(run: Run, handler: () => unknown) => unknown} call
 * @property {(end: Promise<void>, lease: number) => Promise<void>} awaitEnd Waits for something
 *   that comes only after the running handlers, but never for ever if its caller is one.
 */

/**
 * For browsers, which cannot tell who calls. So nobody waits for longer than a lease.
 * @type {Handlers}
 */
export const untrackedHandlers = {
  call: (_run, handler) => handler(),
  awaitEnd(end, lease) {
    const alarm = new Alarm();
    return Promise.race([end.finally(() => alarm.ring()), alarm.sleep(lease)]);
  },
};
