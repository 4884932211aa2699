// Drives headless Chromium. Each line of stdin is the body of an async function, and gets one line of JSON in reply.
// Usage: driver.cjs CHROMIUM
const { chromium } = require("playwright-core");
const readline = require("node:readline");

(async () => {
  const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-quic"] });
  const context = await browser.newContext({ viewport: { width: 1360, height: 820 } });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const seen = { errors: [], hosts: [] };
  page.on("console", (message) => seen.errors.push(message.text()));
  page.on("pageerror", (error) => seen.errors.push(error.message));
  page.on("request", (request) => {
    const { hostname } = new URL(request.url());
    if (!seen.hosts.includes(hostname)) seen.hosts.push(hostname);
  });
  const AsyncFunction = (async () => {}).constructor;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const reply = await new AsyncFunction("page", "context", "seen", line)(page, context, seen).then(
      (value) => ({ value }),
      async (error) => ({ error: `${error.message}\n${seen.errors}\n${await page.innerText("body")}` }),
    );
    console.log(JSON.stringify(reply));
  }
  await browser.close();
})();
