//! Gitea and Forgejo, through their REST API.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::address::Address;
use super::api::{Api, Transport, commit, encoded, list, number, text, time};
use super::https::Https;
use super::model::*;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::git::CommitId;
use crate::text::strip_prefix_ignoring_case;

/// A pull request is a draft if its title starts with one of these, unless the server was set up otherwise.
const DRAFT_MARKS: [&str; 2] = ["WIP:", "[WIP]"];
const PAGE: usize = 50;

pub struct Gitea {
    api: Api,
    /// `owner/name`
    repository: String,
    login: String,
    is_admin: bool,
    default_branch: String,
}

impl Gitea {
    /// It is asked without the token, which must go to no other kind of server.
    pub fn is_at(address: &Address) -> Result<bool> {
        let reply = Https::new(&site(address), None).send("GET", "api/v1/version", None)?;
        let answer: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        Ok(answer["version"].is_string() || text(&answer["message"]).contains("Only signed in user"))
    }

    pub fn open(address: &Address, notice: fn(&str)) -> Result<Gitea> {
        let site = site(address);
        let hint = format!(
            "set GITEA_TOKEN to one from {site}/user/settings/applications that may write repositories and issues, and read the user"
        );
        let token = std::env::var("GITEA_TOKEN").unwrap_or_default().trim().to_owned();
        if token.is_empty() {
            return Err(Error::environment(format!("there is no token for {}", address.host)).hint(hint));
        }
        let api = Api { transport: Box::new(Https::new(&site, Some(token))), host: address.host.clone(), notice };
        let repository = format!("{}/{}", address.owner, address.name);
        let user = api.get("api/v1/user").map_err(|error| error.hint(&hint))?;
        let about = api.get(&format!("api/v1/repos/{repository}")).map_err(|error| error.hint(&hint))?;
        let login = text(&user["login"]);
        if about["permissions"]["push"] != true {
            return Err(Error::environment(format!("{login} may not write to {repository}")).hint(hint));
        }
        // It then answers 404 for pull requests. That lasts for some seconds after the first push.
        if about["empty"] == true {
            return Err(Error::environment(format!("{} knows no commit of {repository} yet", address.host))
                .hint("push your branch; if you just have, try again in a moment"));
        }
        let forge = Gitea {
            api,
            repository,
            login,
            is_admin: about["permissions"]["admin"] == true,
            default_branch: text(&about["default_branch"]),
        };
        forge.require_scope("pulls").map_err(|error| error.hint(hint))?;
        Ok(forge)
    }

    /// No route tells a token's scopes. But they are tested before the content of a request, and this one has none.
    fn require_scope(&self, route: &str) -> Result<()> {
        let path = self.path(route);
        let reply = self.api.send("POST", &path, Some(&json!({})))?;
        if reply.status == 422 { Ok(()) } else { self.api.read(&path, &reply).map(drop) }
    }

    fn path(&self, route: &str) -> String {
        format!("api/v1/repos/{}/{route}", self.repository)
    }

    fn get(&self, route: &str) -> Result<Value> {
        self.api.get(&self.path(route))
    }

    /// `route` ends in `?` or `&`. `pointer` names the list in each answer.
    fn all(&self, route: &str, pointer: &str) -> Result<Vec<Value>> {
        let mut items: Vec<Value> = Vec::new();
        for number in 1.. {
            let path = self.path(&format!("{route}limit={PAGE}&page={number}"));
            let reply = self.api.send("GET", &path, None)?;
            let answer = self.api.read(&path, &reply)?;
            let page = answer.pointer(pointer).map_or(&[][..], list);
            // Some routes know no pages, and give the same again.
            if items.ends_with(page) {
                break;
            }
            items.extend_from_slice(page);
            // The timeline counts only the page itself.
            if !route.contains("/timeline") && reply.number("x-total-count") == Some(items.len() as u64) {
                break;
            }
        }
        Ok(items)
    }

    fn comment(&self, item: &Value) -> Comment {
        let author = author(item);
        Comment {
            id: text(&item["id"]),
            is_by_viewer: author == self.login,
            author,
            body: text(&item["body"]),
            at: time(&item["created_at"]).or(time(&item["submitted_at"])).unwrap_or_default(),
        }
    }

    /// Comments on the same line are one thread. Those that are resolved are left out.
    fn line_threads(&self, items: &[Value]) -> Vec<Thread> {
        let place = |item: &Value| {
            let line = item["position"].as_u64().max(item["original_position"].as_u64()).unwrap_or(0);
            format!("{}:{line}", text(&item["path"]))
        };
        // Gitea marks only the first comment that a review has on a line.
        let key = |item: &Value| (item["pull_request_review_id"].as_u64(), item["position"].as_u64(), place(item));
        let resolved: HashSet<_> = items.iter().filter(|item| !item["resolver"].is_null()).map(key).collect();
        let mut threads: Vec<Thread> = Vec::new();
        for item in items.iter().filter(|item| !resolved.contains(&key(item))) {
            let place = Some(place(item));
            let at = threads.iter().position(|thread| thread.place == place).unwrap_or(threads.len());
            if at == threads.len() {
                threads.push(Thread { place, hunk: text(&item["diff_hunk"]), ..Thread::default() });
            }
            threads[at].comments.push(self.comment(item));
        }
        threads
    }

    /// Whether its text may have been edited at `labelled` or later. The API has no history of edits. The site has,
    /// but shows it only where it needs no login; elsewhere any later change counts.
    fn is_edited_since(&self, issue: &Issue, labelled: Time) -> Result<bool> {
        let path = format!("{}/issues/{}/content-history/list?comment_id=0", self.repository, issue.number);
        let history: Value = serde_json::from_str(&self.api.send("GET", &path, None)?.body).unwrap_or_default();
        let time_of = |version: &Value| {
            Time::from_rfc3339(version["name"].as_str()?.rsplit_once("datetime=\"")?.1.split('"').next()?)
        };
        let versions =
            history.get("results").and_then(|all| list(all).iter().map(time_of).collect::<Option<Vec<_>>>());
        Ok(versions.map_or(issue.updated > labelled, |times| times.into_iter().any(|time| time >= labelled)))
    }
}

impl Forge for Gitea {
    fn default_branch(&self) -> &str {
        &self.default_branch
    }

    /// Only an administrator may ask for another's rights. Anyone may list the assignees, who are those that can
    /// write, and the teams that can read pull requests.
    fn require_members_known(&self) -> Result<()> {
        self.require_scope("issues")?;
        if self.is_admin {
            return Ok(());
        }
        let path = self.path("teams");
        let reply = self.api.send("GET", &path, None)?;
        let is_a_users = reply.status == 405;
        let can_write =
            |team: &Value| [&team["permission"], &team["units_map"]["repo.code"]].into_iter().any(is_write_level);
        if is_a_users || list(&self.api.read(&path, &reply)?).iter().all(can_write) {
            return Ok(());
        }
        Err(Error::environment(format!("{} cannot see who may write to {}", self.login, self.repository))
            .hint("it has a team that only reads, so use the token of one of its administrators"))
    }

    fn can_write(&self, login: &str) -> Result<bool> {
        if !self.is_admin {
            return Ok(list(&self.get("assignees")?).iter().any(|user| user["login"] == login));
        }
        let answer = self.api.find(&self.path(&format!("collaborators/{}/permission", encoded(login))))?;
        Ok(answer.is_some_and(|answer| is_write_level(&answer["permission"])))
    }

    fn find_pull(&self, branch: &str, base: &str) -> Result<Option<Pull>> {
        let is_ours =
            |item: &Value| item["head"]["label"] == branch && item["head"]["repo_id"] == item["base"]["repo_id"];
        let found = match self.all("pulls?state=open&", "")?.into_iter().find(is_ours) {
            Some(open) => Some(open),
            None => self.api.find(&self.path(&format!("pulls/{}/{}", encoded(base), encoded(branch))))?,
        };
        found.as_ref().map(pull).transpose()
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        pull(&self.get(&format!("pulls/{number}"))?)
    }

    fn create_pull(&self, branch: &str, base: &str, content: &Content) -> Result<Pull> {
        let request = json!({ "head": branch, "base": base, "title": title(content), "body": content.body });
        pull(&self.api.call("POST", &self.path("pulls"), Some(&request))?)
    }

    fn edit_pull(&self, pull: &Pull, content: &Content) -> Result<()> {
        let request = json!({ "title": title(content), "body": content.body });
        self.api.call("PATCH", &self.path(&format!("pulls/{}", pull.number)), Some(&request)).map(drop)
    }

    fn threads(&self, pull: &Pull) -> Result<Vec<Thread>> {
        let mut conversation = Thread { comments: self.issue_comments(pull.number)?, ..Thread::default() };
        let mut on_lines = Vec::new();
        let reviews = self.all(&format!("pulls/{}/reviews?", pull.number), "")?;
        let is_standing_request =
            |review: &&Value| review["state"] == "REQUEST_CHANGES" && review["dismissed"] != true;
        let objectors: HashSet<String> = reviews.iter().filter(is_standing_request).map(author).collect();
        for review in reviews.iter().filter(|review| review["state"] != "PENDING") {
            // A reviewer's next approval or request for changes dismisses their last one.
            let is_withdrawn = review["dismissed"] == true && !objectors.contains(&author(review));
            if review["state"] != "APPROVED" && !is_withdrawn {
                // Reviews are numbered apart from comments.
                conversation.comments.push(Comment { id: format!("r{}", review["id"]), ..self.comment(review) });
            }
            if review["comments_count"] != 0 {
                let route = format!("pulls/{}/reviews/{}/comments", pull.number, number(&review["id"])?);
                on_lines.extend_from_slice(list(&self.get(&route)?));
            }
        }
        conversation.comments.sort_by_key(|comment| comment.at);
        on_lines.sort_by_key(|item| item["id"].as_u64());
        let mut threads = vec![conversation];
        threads.extend(self.line_threads(&on_lines));
        Ok(threads)
    }

    fn reply(&self, pull: &Pull, _: &Thread, text: &str) -> Result<()> {
        self.comment_on_issue(pull.number, text)
    }

    fn checks(&self, commit: &CommitId) -> Result<Vec<Check>> {
        Ok(self.all(&format!("commits/{commit}/status?"), "/statuses")?.iter().map(check).collect())
    }

    /// A job of Gitea Actions gives a status that is called `WORKFLOW / JOB (EVENT)`.
    fn log(&self, commit: &CommitId, check: &Check) -> Result<String> {
        if !check.link.contains("/actions/runs/") {
            return Ok(String::new());
        }
        let find = |route: String| self.api.find(&self.path(&route)).map(Option::unwrap_or_default);
        for run in list(&find(format!("actions/runs?head_sha={commit}"))?["workflow_runs"]) {
            let jobs = find(format!("actions/runs/{}/jobs?status=failure", number(&run["id"])?))?;
            let is_it = |job: &&Value| check.name.contains(&format!(" / {} (", text(&job["name"])));
            if let Some(job) = list(&jobs["jobs"]).iter().find(is_it) {
                let reply = self.api.send(
                    "GET",
                    &self.path(&format!("actions/jobs/{}/logs", number(&job["id"])?)),
                    None,
                )?;
                return Ok(if reply.is_success() { reply.body } else { String::new() });
            }
        }
        Ok(String::new())
    }

    /// The API has no route for it.
    fn run_again(&self, _: &[&Check]) -> Result<bool> {
        Ok(false)
    }

    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let mut items = self.all(&format!("issues?state=open&type=issues&labels={}&", encoded(label)), "")?;
        // For a label that it does not know, Gitea lists every issue.
        items.retain(|item| list(&item["labels"]).iter().any(|own| text(&own["name"]).eq_ignore_ascii_case(label)));
        items.sort_by_key(|item| item["number"].as_u64());
        items.iter().map(issue).collect()
    }

    fn labelling(&self, listed: &Issue, label: &str) -> Result<Option<Labelling>> {
        let events = self.all(&format!("issues/{}/timeline?", listed.number), "")?;
        let is_it = |event: &Value| {
            event["type"] == "label"
                && event["body"] == "1"
                && text(&event["label"]["name"]).eq_ignore_ascii_case(label)
        };
        let Some(at) = events.iter().rposition(is_it) else { return Ok(None) };
        // The label may have been given to a later text than the one that was listed.
        let now = issue(&self.get(&format!("issues/{}", listed.number))?)?;
        let is_outdated = events[at..].iter().any(|event| event["type"] == "change_title")
            || (&now.title, &now.body) != (&listed.title, &listed.body)
            || self.is_edited_since(&now, time(&events[at]["created_at"]).unwrap_or_default())?;
        Ok(Some(Labelling { actor: author(&events[at]), is_outdated }))
    }

    fn issue_comments(&self, number: u64) -> Result<Vec<Comment>> {
        Ok(list(&self.get(&format!("issues/{number}/comments"))?).iter().map(|item| self.comment(item)).collect())
    }

    fn comment_on_issue(&self, number: u64, text: &str) -> Result<()> {
        let path = self.path(&format!("issues/{number}/comments"));
        self.api.call("POST", &path, Some(&json!({ "body": text }))).map(drop)
    }
}

/// Over SSH, the remote does not tell the site's port or folder.
fn site(address: &Address) -> String {
    let named = std::env::var("GITEA_URL").ok().filter(|url| !url.is_empty());
    named.map_or(address.site.clone(), |url| url.trim_end_matches('/').to_owned())
}

fn is_write_level(level: &Value) -> bool {
    ["write", "admin", "owner"].contains(&&*text(level))
}

/// What was migrated from another forge is listed under the user who migrated it.
fn author(item: &Value) -> String {
    if text(&item["original_author"]).is_empty() { text(&item["user"]["login"]) } else { String::new() }
}

fn title(content: &Content) -> String {
    if content.is_draft { format!("{} {}", DRAFT_MARKS[0], content.title) } else { content.title.clone() }
}

fn pull(item: &Value) -> Result<Pull> {
    let title = text(&item["title"]);
    let unmarked = DRAFT_MARKS.iter().find_map(|mark| strip_prefix_ignoring_case(&title, mark));
    Ok(Pull {
        id: text(&item["id"]),
        number: number(&item["number"])?,
        url: text(&item["html_url"]),
        state: match (item["merged"] == true, item["state"] == "open") {
            (true, _) => PullState::Merged,
            (false, true) => PullState::Open,
            (false, false) => PullState::Closed,
        },
        content: Content {
            title: unmarked.unwrap_or(&title).trim().to_owned(),
            body: text(&item["body"]),
            is_draft: unmarked.is_some(),
        },
        head: commit(&item["head"]["sha"]).unwrap_or_default(),
        base: text(&item["base"]["ref"]),
        base_tip: commit(&item["base"]["sha"]).unwrap_or_default(),
        merge_commit: commit(&item["merge_commit_sha"]),
        // `mergeable` lags behind a push both ways, and is false for any draft.
        is_conflicting: false,
        stamp: format!("{} {} {}", item["updated_at"], item["comments"], item["review_comments"]),
    })
}

fn check(item: &Value) -> Check {
    let summary = text(&item["description"]);
    Check {
        id: text(&item["id"]),
        name: text(&item["context"]),
        state: match item["status"].as_str() {
            _ if summary == "Has been cancelled" => CheckState::Cancelled,
            Some("success") => CheckState::Passed,
            Some("skipped") => CheckState::Skipped,
            Some("failure" | "error" | "warning") => CheckState::Failed,
            _ => CheckState::Pending,
        },
        summary,
        link: text(&item["target_url"]),
        workflow_run: None,
    }
}

fn issue(item: &Value) -> Result<Issue> {
    Ok(Issue {
        number: number(&item["number"])?,
        url: text(&item["html_url"]),
        author: author(item),
        title: text(&item["title"]),
        body: text(&item["body"]),
        updated: time(&item["updated_at"]).unwrap_or_default(),
    })
}
