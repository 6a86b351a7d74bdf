export { Client, connect } from "./client.js";
export { BlasterError, GiveUp, Snooze } from "./errors.js";
