const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  { files: ["templates/ui/*.js", "tests/agents/browser.cjs"], languageOptions: { globals: globals.browser } },
];
