import assert from "node:assert/strict";
import { test } from "node:test";

import { checkedUrl } from "../src/socket.js";

const login = { user: "ann", password: "secret" };

test("a password goes in the clear only to this machine, unless that is allowed", () => {
  for (const url of ["ws://node.example", "http://192.0.2.1:3412", "ws://127.0.0.1.example"]) {
    assert.throws(() => checkedUrl(url, login), /in the clear/);
    assert.match(checkedUrl(url, { ...login, allowCleartext: true }), /^ws:/);
    assert.match(checkedUrl(url, { user: "ann" }), /^ws:/);
  }
  for (const url of ["wss://node.example/", "ws://localhost/", "ws://127.0.0.2/", "ws://[::1]/"]) {
    assert.equal(checkedUrl(url, login), url.replace(/\/$/, ":3412/"));
  }
});

test("a port that is given is kept, even its scheme's usual one", () => {
  assert.equal(checkedUrl("wss://node.example:443/a", {}), "wss://node.example/a");
  assert.equal(checkedUrl("http://[::1]:80", {}), "ws://[::1]/");
  assert.equal(checkedUrl("ws://node.example/a:80", {}), "ws://node.example:3412/a:80");
});

test("a URL that is no node's is refused without repeating a password in it", () => {
  for (const url of ["node.example:3412", "", "ws://ann:secret@localhost", "ws://ann:secret@"]) {
    assert.throws(
      () => checkedUrl(url, {}),
      ({ code, message }) => code === "bad_request" && !message.includes("secret"),
    );
  }
});
