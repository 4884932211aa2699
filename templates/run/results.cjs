// Asks jest, vitest and mocha for the result of each test. Node loads this file first, through NODE_OPTIONS.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { EventEmitter } = require("node:events");

/** @typedef {{ title: string, parent?: { fullTitle(): string }, type?: string }} MochaTest */

/**
 * Whatever the tests themselves start is no part of the result.
 * @param {string} folder
 */
function claim(folder) {
  delete process.env.CTX_RESULTS;
  return path.join(folder, `${Date.now()}-${process.pid}`);
}

/** @param {string[]} flags */
function addFlags(flags) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...flags);
}

/** @param {RegExp} pattern */
function hasFlag(pattern) {
  return process.argv.some((word) => pattern.test(word));
}

/** A reporter on vitest's command line would take the place of these. */
function configuresReporters() {
  const names = fs.readdirSync(".").filter((name) => /^vite(st)?\.config\./.test(name));
  return names.some((name) => /reporters|outputFile/.test(fs.readFileSync(name, "utf8")));
}

/** @param {string} folder */
function watchMocha(folder) {
  const statuses = new Map([["pass", "passed"], ["fail", "failed"], ["pending", "skipped"]]);
  const emit = EventEmitter.prototype.emit;
  /** @type {{ runner: EventEmitter, file: string } | undefined} */
  let first;
  /**
   * @this {EventEmitter}
   * @param {string} event
   * @param {[MochaTest, Error?]} values
   */
  function watch(event, ...values) {
    if (!first && event === "start" && this.constructor.name.endsWith("Runner")) {
      first = { runner: this, file: `${claim(folder)}.jsonl` };
      append(first.file, "");
    }
    if (first?.runner === this && statuses.has(event)) {
      const [test, error] = values;
      const result = { name: test.title, suite: test.parent?.fullTitle() ?? "", status: statuses.get(event) };
      append(first.file, `${stringify({ ...result, message: String(error?.message ?? "") })}\n`);
    }
    return emit.call(this, event, ...values);
  }
  // Tests replace these with stubs.
  const append = fs.appendFileSync;
  const stringify = JSON.stringify;
  Object.assign(EventEmitter.prototype, { emit: watch });
}

const folder = process.env.CTX_RESULTS;
const program = process.argv[1] ?? "";
if (folder && /\/(jest(\.js)?|react-scripts\/scripts\/test\.js)$/.test(program)) {
  if (!hasFlag(/^--(json|outputFile)/)) {
    addFlags(["--json", `--outputFile=${claim(folder)}.json`]);
  }
} else if (folder && /\/vitest(\.mjs)?$/.test(program)) {
  if (!hasFlag(/^--(outputFile|reporter=json)/) && !configuresReporters()) {
    const usual = hasFlag(/^--reporter/) ? [] : ["--reporter=default"];
    addFlags([...usual, "--reporter=json", `--outputFile.json=${claim(folder)}.json`]);
  }
} else if (folder && /\/_?mocha(\.js)?$|\/mocha\/lib\/cli\//.test(program)) {
  watchMocha(folder);
}
