// A stand-in for GitHub on loopback, for `gh` to reach as its HTTP proxy. GraphQL requests are executed on GitHub's
// published schema, so a wrong field or argument fails. A test plays the other people through POST /control/ACTION.
// Usage: github.cjs BARE_REPOSITORY   (prints its port)
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { buildClientSchema, graphql } = require("graphql");

const published = JSON.parse(fs.readFileSync(path.join(process.env.NODE_PATH, "@octokit/graphql-schema/schema.json")));
const schema = buildClientSchema(published.data ?? published);
const git = (...words) => execFileSync("git", ["-C", process.argv[2], ...words], { encoding: "utf8" }).trim();

// The stranger belongs to the organisation, and may only read.
const permissions = { owner: "admin", member: "write", stranger: "read" };
const items = [];
const checks = new Map();
const nodes = new Map();
const state = { requests: 0, reruns: 0, refusals: [], outage: false };
let lastId = 1000;

const now = () => new Date().toISOString().replace(/\.\d+/, "");
const actor = (name) => ({ __typename: name.endsWith("[bot]") ? "Bot" : "User", login: name.replace("[bot]", "") });

function node(fields) {
  const made = { id: `N${++lastId}`, fullDatabaseId: `${lastId}`, databaseId: lastId, createdAt: now(), ...fields };
  nodes.set(made.id, made);
  return made;
}

function page(all, { first, after }) {
  if (!(first >= 1 && first <= 100)) throw new Error("You must provide a `first` value from 1 to 100");
  const end = Number(after ?? 0) + first;
  return { nodes: all.slice(end - first, end), pageInfo: { hasNextPage: end < all.length, endCursor: `${end}` } };
}

function comment(item, user, body) {
  item.updatedAt = now();
  item.totalCommentsCount += 1;
  const author = actor(user);
  return node({ body, author, viewerDidAuthor: user === "owner", isMinimized: false, state: "SUBMITTED", diffHunk: "@@\n+done" });
}

function addItem(user, fields) {
  const number = items.length + 1;
  const item = node({ number, author: actor(user), state: "OPEN", updatedAt: now(), totalCommentsCount: 0, ...fields });
  Object.assign(item, { url: `http://github.localhost/owner/project/issues/${number}`, said: [], events: [], threads: [] });
  item.comments = (paging) => page(item.said, paging);
  item.timelineItems = (paging) => page(item.events, paging);
  item.reviews = (paging) => page([], paging);
  item.reviewThreads = (paging) => page(item.threads, paging);
  items.push(item);
  return item;
}

const pulls = () => items.filter((item) => item.headRefName);
const rollup = (oid) => (checks.has(oid) ? { contexts: (paging) => page(checks.get(oid), paging) } : null);

const root = {
  node: ({ id }) => nodes.get(id),
  repository: (_, user) => ({
    id: "R1",
    viewerPermission: permissions[user].toUpperCase(),
    defaultBranchRef: { name: "main" },
    issue: ({ number }) => items[number - 1],
    pullRequest: ({ number }) => items[number - 1],
    pullRequests: (wanted) => page(pulls().filter((pull) => pull.headRefName === wanted.headRefName), wanted),
    issues(wanted) {
      const isLabelled = (item) => item.events.some((event) => wanted.labels.includes(event.label?.name));
      return page(items.filter((item) => wanted.states.includes(item.state) && isLabelled(item)), wanted);
    },
    object: ({ oid }) => ({ __typename: "Commit", statusCheckRollup: rollup(oid) }),
  }),
  createPullRequest({ input }, user) {
    if (pulls().some((pull) => pull.state === "OPEN" && pull.headRefName === input.headRefName)) {
      throw new Error("A pull request already exists");
    }
    const pullRequest = addItem(user, {
      ...input,
      isDraft: input.draft,
      isCrossRepository: false,
      mergeable: "UNKNOWN",
      headRefOid: () => git("rev-parse", input.headRefName),
      baseRef: () => ({ target: { __typename: "Commit", oid: git("rev-parse", input.baseRefName) } }),
    });
    return { pullRequest };
  },
  updatePullRequest: ({ input }) => Object.assign(nodes.get(input.pullRequestId), { body: input.body }),
  convertPullRequestToDraft: ({ input }) => Object.assign(nodes.get(input.pullRequestId), { isDraft: true }),
  markPullRequestReadyForReview: ({ input }) => Object.assign(nodes.get(input.pullRequestId), { isDraft: false }),
  addComment({ input }, user) {
    const item = nodes.get(input.subjectId);
    item.said.push(comment(item, user, input.body));
    return {};
  },
  addPullRequestReviewThreadReply({ input }, user) {
    const thread = nodes.get(input.pullRequestReviewThreadId);
    thread.said.push(comment(thread.pull, user, input.body));
    return {};
  },
};

const control = {
  issue: ({ user, title, body }) => addItem(user, { title, body }).number,
  label: ({ user, number }) => items[number - 1].events.push(node({ __typename: "LabeledEvent", actor: actor(user), label: { name: "ctx" } })),
  edit: ({ number, body }) => void Object.assign(items[number - 1], { body, lastEditedAt: now(), updatedAt: now() }),
  comment: ({ user, number, body }) => items[number - 1].said.push(comment(items[number - 1], user, body)),
  line({ user, number, file, line, body, resolved }) {
    const pull = items[number - 1];
    let thread = pull.threads.find((known) => known.path === file && known.line === line);
    if (!thread) {
      thread = node({ __typename: "PullRequestReviewThread", pull, path: file, line, isResolved: Boolean(resolved), said: [] });
      thread.comments = (paging) => page(thread.said, paging);
      pull.threads.push(thread);
    }
    thread.said.push(comment(pull, user, body));
  },
  check({ commit, name, result, log }) {
    const status = result === "pending" ? "IN_PROGRESS" : "COMPLETED";
    const workflowRun = { databaseId: 7, event: "pull_request", workflow: { name: "CI" } };
    const conclusion = result === "pending" ? null : result.toUpperCase();
    const run = node({ __typename: "CheckRun", name, status, conclusion, log, checkSuite: { status, workflowRun } });
    checks.set(commit, [...(checks.get(commit) ?? []), run]);
  },
  squash({ number }) {
    const pull = items[number - 1];
    const tree = `${pull.headRefName}^{tree}`;
    git("merge-base", "--is-ancestor", "main", pull.headRefName);
    const oid = git("commit-tree", tree, "-p", "main", "-m", pull.title);
    git("update-ref", "refs/heads/main", oid);
    Object.assign(pull, { state: "MERGED", mergeCommit: { oid } });
    for (const [, closed] of pull.body.matchAll(/^Closes #(\d+)/gm)) items[closed - 1].state = "CLOSED";
  },
  pulls: () => pulls().map(({ number, title, body, isDraft }) => ({ number, title, body, draft: isDraft })),
  said: ({ number }) => [items[number - 1], ...items[number - 1].threads].flatMap(({ said }) => said.map(({ body }) => body)),
  is_open: ({ number }) => items[number - 1].state === "OPEN",
  state: (changes) => Object.assign(state, changes),
};

const refusals = {
  graphql: () => [200, { errors: [{ type: "RATE_LIMITED", message: "API rate limit exceeded" }] }, { "x-ratelimit-remaining": 0, "x-ratelimit-reset": Math.ceil(Date.now() / 1000) + 1 }],
  secondary: () => [403, { message: "You have exceeded a secondary rate limit" }, { "retry-after": 1 }],
};

/** @returns [status, body, headers] */
async function answer(request, body) {
  const route = new URL(request.url, "http://mock").pathname;
  if (route.startsWith("/control/")) return [200, control[route.slice(9)](body) ?? null];
  state.requests += 1;
  const user = /token-of-the-(\w+)/.exec(request.headers.authorization)?.[1];
  if (!permissions[user]) return [401, { message: "Bad credentials" }];
  if (state.outage) return [502, { message: "Server Error" }];
  if (state.refusals.length) return refusals[state.refusals.shift()]();
  if (route === "/graphql") {
    const { query: source, variables: variableValues, operationName } = body;
    return [200, await graphql({ schema, source, variableValues, operationName, rootValue: root, contextValue: user })];
  }
  const [, asked] = /^\/repos\/owner\/project\/collaborators\/(.+)\/permission$/.exec(route) ?? [];
  if (asked) return [200, { permission: permissions[asked] ?? "none" }];
  const [, job] = /^\/repos\/owner\/project\/actions\/jobs\/(\d+)\/logs$/.exec(route) ?? [];
  if (job) return [200, `${now()} \x1b[31m${nodes.get(`N${job}`).log}\x1b[0m\n${now()} ##[error]exit code 1\n${now()} Cleaning up\n`];
  if (route === "/repos/owner/project/actions/runs/7/rerun-failed-jobs" && request.method === "POST") {
    state.reruns += 1;
    return [201, {}];
  }
  return [404, { message: "Not Found" }];
}

const server = http.createServer(async (request, response) => {
  let text = "";
  for await (const piece of request.setEncoding("utf8")) text += piece;
  const [status, body, headers] = await answer(request, JSON.parse(text || "{}"));
  const isText = typeof body === "string";
  response.writeHead(status, { "content-type": isText ? "text/plain" : "application/json; charset=utf-8", ...headers });
  response.end(isText ? body : JSON.stringify(body));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
