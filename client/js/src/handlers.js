// `stop` and `close` wait for the running jobs. A handler that calls them would wait for itself.

/**
 * @typedef {{ isRunning: boolean }} Run
 *
 * @typedef {object} Handlers
 * @property {(run: Run, handler: () => unknown) => unknown} call
 * @property {() => boolean} isCallerOne
 */

/**
 * For browsers, which cannot tell who calls. So every caller waits: a page that took a running job
 * for finished might go away, and the job would run again.
 * @type {Handlers}
 */
export const untrackedHandlers = {
  call: (_run, handler) => handler(),
  isCallerOne: () => false,
};
