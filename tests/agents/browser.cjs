// Loads a page in headless Chromium at a phone's width, and prints what happened as JSON.
// Usage: browser.cjs CHROMIUM PAGE.html
const { chromium } = require("playwright-core");

(async () => {
  const [executablePath, file] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  const page = await browser.newPage({ viewport: { width: 375, height: 700 }, offline: true });
  const seen = { errors: [], requests: [] };
  page.on("console", (message) => seen.errors.push(message.text()));
  page.on("pageerror", (error) => seen.errors.push(error.message));
  page.on("request", (request) => request.isNavigationRequest() || seen.requests.push(request.url()));
  await page.goto(`file://${file}`);
  const inside = await page.evaluate(() => {
    document.querySelectorAll("details").forEach((folded) => (folded.open = true));
    return {
      title: document.title,
      text: document.body.innerText,
      links: [...document.links].map((link) => link.href),
      overflows: document.documentElement.scrollWidth > window.innerWidth,
    };
  });
  console.log(JSON.stringify({ ...seen, ...inside }));
  await browser.close();
})();
