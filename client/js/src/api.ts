// The package as TypeScript sees it: index.js, and the types that it speaks in.

export * from "./index.js";
export type * from "./options.js";
export type * from "./protocol.js";
export type { Payload } from "./payload.js";
export type { Stream } from "./stream.js";
export type { Subscription } from "./subscription.js";
export type { Worker } from "./worker.js";
