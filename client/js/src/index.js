export { Client, connect } from "./client.js";
export { BlasterError } from "./errors.js";
