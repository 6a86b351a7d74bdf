// Headless Chromium: the one that CHROMIUM names, or else `chromium` on PATH.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";

import { chromium } from "playwright-core";

export async function launch() {
  const folders = process.env.PATH.split(path.delimiter);
  const executablePath =
    process.env.CHROMIUM ?? folders.map((it) => path.join(it, "chromium")).find(existsSync);
  assert(executablePath, "install chromium, or name a browser of its family in CHROMIUM");
  return chromium.launch({
    executablePath,
    chromiumSandbox: process.getuid?.() !== 0, // It cannot start as root.
    args: ["--disable-gpu", "--disable-quic"],
  });
}

/**
 * Opens a page. `faults` gathers its script errors, its violations of the content security policy
 * and its requests to other origins.
 */
export async function visit(rig, browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  rig.defer(() => page.close());
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
  });
  await page.exposeFunction("reportViolation", (text) => faults.push(text));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) =>
      globalThis.reportViolation(`violation of ${event.violatedDirective}`),
    );
  });
  await page.goto(url);
  return { page, faults };
}
