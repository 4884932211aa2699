//! GitHub. The queries are in `templates/github.graphql`; what GraphQL lacks goes through the REST API.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::address::Address;
use super::api::{Api, commit, encoded, list, number, text, time};
use super::gh::Gh;
use super::model::*;
use crate::error::{Error, Kind, Result};
use crate::git::CommitId;
use crate::template;
use crate::text::{excerpt, some_of};

pub struct GitHub {
    api: Api,
    owner: String,
    name: String,
    repository_id: String,
    default_branch: String,
}

impl GitHub {
    pub fn open(address: &Address, notice: fn(&str)) -> Result<GitHub> {
        let mut forge = GitHub {
            api: Api { transport: Box::new(Gh::new(&address.host)?), host: address.host.clone(), notice },
            owner: address.owner.clone(),
            name: address.name.clone(),
            repository_id: String::new(),
            default_branch: String::new(),
        };
        let repository = forge.query("Repository", json!({}))?;
        // An app, such as GitHub Actions, is given no level.
        let level = repository["viewerPermission"].as_str().unwrap_or("WRITE");
        if !["ADMIN", "MAINTAIN", "WRITE"].contains(&level) {
            return Err(Error::environment(format!(
                "the login of gh may not write to {}/{}",
                forge.owner, forge.name
            ))
            .hint("`gh auth status` shows whose it is"));
        }
        forge.repository_id = text(&repository["id"]);
        forge.default_branch = text(&repository["defaultBranchRef"]["name"]);
        Ok(forge)
    }

    fn graphql(&self, operation: &str, variables: Value) -> Result<Value> {
        let document = template::source("github.graphql").unwrap_or_default();
        let request = json!({ "query": document, "operationName": operation, "variables": variables });
        let mut answer = self.api.call("POST", "graphql", Some(&request))?;
        let errors = list(&answer["errors"]);
        if errors.is_empty() {
            return Ok(answer.get_mut("data").map(Value::take).unwrap_or_default());
        }
        let said = some_of(errors.iter().map(|error| excerpt(&text(&error["message"]), 300)), 3);
        let kind = if said.contains("Something went wrong") { Kind::Unreachable } else { Kind::Environment };
        Err(Error::new(kind, format!("{} refuses the request {operation}: {said}", self.api.host)))
    }

    fn mutate(&self, operation: &str, input: Value) -> Result<Value> {
        self.graphql(operation, json!({ "input": input }))
    }

    /// The field `repository` of the answer.
    fn query(&self, operation: &str, mut variables: Value) -> Result<Value> {
        variables["owner"] = json!(self.owner);
        variables["name"] = json!(self.name);
        Ok(self.graphql(operation, variables)?.get_mut("repository").map(Value::take).unwrap_or_default())
    }

    /// The nodes of the connection that `pointer` names in the repository.
    fn all(&self, operation: &str, variables: Value, pointer: &str) -> Result<Vec<Value>> {
        pages(variables, |variables| {
            Ok(self.query(operation, variables)?.pointer_mut(pointer).map(Value::take).unwrap_or_default())
        })
    }

    fn rest(&self, path: &str) -> String {
        format!("repos/{}/{}/{path}", self.owner, self.name)
    }

    fn thread(&self, node: &Value) -> Result<Thread> {
        let mut nodes = list(&node["comments"]["nodes"]).to_vec();
        if let Some(cursor) = next_page(&node["comments"]) {
            let page = |variables| Ok(self.graphql("ThreadComments", variables)?["node"]["comments"].clone());
            nodes.extend(pages(json!({ "id": node["id"], "after": cursor }), page)?);
        }
        let line = node["line"].as_u64().or(node["originalLine"].as_u64());
        Ok(Thread {
            id: Some(text(&node["id"])),
            place: Some(text(&node["path"]) + &line.map(|line| format!(":{line}")).unwrap_or_default()),
            hunk: nodes.first().map(|first| text(&first["diffHunk"])).unwrap_or_default(),
            is_resolved: node["isResolved"] == true,
            comments: comments(&nodes),
        })
    }
}

impl Forge for GitHub {
    fn default_branch(&self) -> &str {
        &self.default_branch
    }

    fn require_members_known(&self) -> Result<()> {
        self.can_write(&self.owner).map(drop)
    }

    /// `authorAssociation` would not do: a MEMBER or a COLLABORATOR may have the right only to read.
    fn can_write(&self, login: &str) -> Result<bool> {
        let answer = self.api.find(&self.rest(&format!("collaborators/{}/permission", encoded(login))))?;
        Ok(answer.is_some_and(|answer| answer["permission"] == "admin" || answer["permission"] == "write"))
    }

    fn find_pull(&self, branch: &str, base: &str) -> Result<Option<Pull>> {
        let mut nodes = self.all("PullsOfBranch", json!({ "branch": branch }), "/pullRequests")?;
        nodes.retain(|node| node["isCrossRepository"] == false);
        let open = nodes.iter().rfind(|node| node["state"] == "OPEN");
        open.or(nodes.iter().rfind(|node| node["baseRefName"] == base)).map(pull).transpose()
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        pull(&self.query("Pull", json!({ "number": number }))?["pullRequest"])
    }

    fn create_pull(&self, branch: &str, base: &str, content: &Content) -> Result<Pull> {
        let input = json!({
            "repositoryId": self.repository_id,
            "headRefName": branch,
            "baseRefName": base,
            "title": content.title,
            "body": content.body,
            "draft": content.is_draft,
        });
        pull(&self.mutate("CreatePull", input)?["createPullRequest"]["pullRequest"])
    }

    /// A kill in between must leave no draft whose text does not say that it is ours.
    fn edit_pull(&self, pull: &Pull, content: &Content) -> Result<()> {
        let id = json!({ "pullRequestId": pull.id });
        // In this order, a draft of ours always has the text that says so, wherever this is cut short.
        if pull.content.is_draft && !content.is_draft {
            self.mutate("MakeReady", id.clone())?;
        }
        if content.body != pull.content.body {
            self.mutate("EditPull", json!({ "pullRequestId": pull.id, "body": content.body }))?;
        }
        if content.is_draft && !pull.content.is_draft {
            self.mutate("MakeDraft", id)?;
        }
        Ok(())
    }

    fn threads(&self, pull: &Pull) -> Result<Vec<Thread>> {
        let variables = || json!({ "number": pull.number });
        let mut nodes = self.all("PullComments", variables(), "/pullRequest/comments")?;
        nodes.extend(self.all("Reviews", variables(), "/pullRequest/reviews")?);
        let mut conversation = Thread { comments: comments(&nodes), ..Thread::default() };
        conversation.comments.sort_by_key(|comment| comment.at);
        let threads = self.all("Threads", variables(), "/pullRequest/reviewThreads")?;
        std::iter::once(Ok(conversation)).chain(threads.iter().map(|node| self.thread(node))).collect()
    }

    fn reply(&self, pull: &Pull, thread: &Thread, text: &str) -> Result<()> {
        match &thread.id {
            Some(id) => self.mutate("Reply", json!({ "pullRequestReviewThreadId": id, "body": text })).map(drop),
            None => self.mutate("Comment", json!({ "subjectId": pull.id, "body": text })).map(drop),
        }
    }

    fn checks(&self, commit: &CommitId) -> Result<Vec<Check>> {
        let mut nodes = self.all("Checks", json!({ "commit": commit }), "/object/statusCheckRollup/contexts")?;
        nodes.sort_by_key(|node| node["databaseId"].as_u64());
        // A job that was cancelled for a later run of its workflow stays in the list.
        let mut latest = BTreeMap::new();
        for node in &nodes {
            let run = &node["checkSuite"]["workflowRun"];
            let check = check(node);
            latest.insert((check.name.clone(), text(&run["workflow"]["name"]), text(&run["event"])), check);
        }
        Ok(latest.into_values().collect())
    }

    fn log(&self, _: &CommitId, check: &Check) -> Result<String> {
        if check.workflow_run.is_none() {
            return Ok(String::new());
        }
        let reply = self.api.send("GET", &self.rest(&format!("actions/jobs/{}/logs", encoded(&check.id))), None)?;
        Ok(if reply.is_success() { reply.body } else { String::new() })
    }

    fn run_again(&self, checks: &[&Check]) -> Result<bool> {
        let Some(runs) = checks.iter().map(|check| check.workflow_run).collect::<Option<BTreeSet<u64>>>() else {
            return Ok(false);
        };
        for run in runs {
            let path = self.rest(&format!("actions/runs/{run}/rerun-failed-jobs"));
            if !self.api.send("POST", &path, Some(&json!({})))?.is_success() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        self.all("Issues", json!({ "label": label }), "/issues")?.iter().map(issue).collect()
    }

    fn labelling(&self, issue: &Issue, label: &str) -> Result<Option<Labelling>> {
        let variables = || json!({ "number": issue.number });
        let events = self.all("IssueEvents", variables(), "/issue/timelineItems")?;
        let is_it = |event: &Value| text(&event["label"]["name"]).eq_ignore_ascii_case(label);
        let Some(at) = events.iter().rposition(is_it) else { return Ok(None) };
        let is_renamed = events[at..].iter().any(|event| event["__typename"] == "RenamedTitleEvent");
        let now = self.query("IssueText", variables())?;
        let now = &now["issue"];
        let is_edited = time(&now["lastEditedAt"]) >= time(&events[at]["createdAt"]);
        // The label may have been given to a later text than the one that was listed.
        let is_other = text(&now["title"]) != issue.title || text(&now["body"]) != issue.body;
        Ok(Some(Labelling { actor: login(&events[at]["actor"]), is_outdated: is_renamed || is_edited || is_other }))
    }

    fn issue_comments(&self, number: u64) -> Result<Vec<Comment>> {
        Ok(comments(&self.all("IssueComments", json!({ "number": number }), "/issue/comments")?))
    }

    fn comment_on_issue(&self, number: u64, text: &str) -> Result<()> {
        let issue = self.query("IssueText", json!({ "number": number }))?;
        self.mutate("Comment", json!({ "subjectId": issue["issue"]["id"], "body": text })).map(drop)
    }
}

fn pages(mut variables: Value, page: impl Fn(Value) -> Result<Value>) -> Result<Vec<Value>> {
    let mut nodes = Vec::new();
    loop {
        let connection = page(variables.clone())?;
        nodes.extend_from_slice(list(&connection["nodes"]));
        match next_page(&connection) {
            Some(cursor) if *cursor != variables["after"] => variables["after"] = cursor.clone(),
            _ => return Ok(nodes),
        }
    }
}

fn next_page(connection: &Value) -> Option<&Value> {
    let page = &connection["pageInfo"];
    (page["hasNextPage"] == true).then(|| &page["endCursor"])
}

/// A user could have the name of an app, so an app's is written as the REST API has it.
fn login(actor: &Value) -> String {
    text(&actor["login"]) + if actor["__typename"] == "Bot" { "[bot]" } else { "" }
}

fn pull(node: &Value) -> Result<Pull> {
    Ok(Pull {
        id: text(&node["id"]),
        number: number(&node["number"])?,
        url: text(&node["url"]),
        state: match node["state"].as_str() {
            Some("OPEN") => PullState::Open,
            Some("MERGED") => PullState::Merged,
            _ => PullState::Closed,
        },
        content: Content {
            title: text(&node["title"]),
            body: text(&node["body"]),
            is_draft: node["isDraft"] == true,
        },
        head: commit(&node["headRefOid"]).unwrap_or_default(),
        base: text(&node["baseRefName"]),
        base_tip: commit(&node["baseRef"]["target"]["oid"]).unwrap_or_default(),
        merge_commit: commit(&node["mergeCommit"]["oid"]),
        is_conflicting: node["mergeable"] == "CONFLICTING",
        stamp: format!("{} {}", node["updatedAt"], node["totalCommentsCount"]),
    })
}

/// Without those that are hidden or not yet sent, and without the words of an approval.
fn comments(nodes: &[Value]) -> Vec<Comment> {
    let counts = |node: &&Value| {
        node["isMinimized"] != true && !["PENDING", "APPROVED", "DISMISSED"].contains(&&*text(&node["state"]))
    };
    let comment = |node: &Value| Comment {
        id: text(&node["fullDatabaseId"]),
        author: login(&node["author"]),
        is_by_viewer: node["viewerDidAuthor"] == true,
        body: text(&node["body"]),
        at: time(&node["createdAt"]).unwrap_or_default(),
    };
    nodes.iter().filter(counts).map(comment).collect()
}

fn check(node: &Value) -> Check {
    if node["__typename"] == "StatusContext" {
        return Check {
            id: text(&node["createdAt"]),
            name: text(&node["context"]),
            state: match node["state"].as_str() {
                Some("SUCCESS") => CheckState::Passed,
                Some("FAILURE" | "ERROR") => CheckState::Failed,
                _ => CheckState::Pending,
            },
            summary: text(&node["description"]),
            link: text(&node["targetUrl"]),
            workflow_run: None,
        };
    }
    let workflow_run = node["checkSuite"]["workflowRun"]["databaseId"].as_u64();
    // A job that needs another is not listed until that has ended.
    let is_more_to_come = workflow_run.is_some() && node["checkSuite"]["status"] != "COMPLETED";
    let conclusion = text(&node["conclusion"]);
    let words = [conclusion.to_lowercase().replace('_', " "), text(&node["title"]), text(&node["summary"])];
    Check {
        id: text(&node["databaseId"]),
        name: text(&node["name"]),
        state: match &*conclusion {
            _ if node["status"] != "COMPLETED" || is_more_to_come => CheckState::Pending,
            "SUCCESS" => CheckState::Passed,
            "NEUTRAL" | "SKIPPED" => CheckState::Skipped,
            "FAILURE" | "TIMED_OUT" => CheckState::Failed,
            "ACTION_REQUIRED" => CheckState::AwaitsPerson,
            _ => CheckState::Cancelled,
        },
        summary: words.join("\n").trim().to_owned(),
        link: text(&node["detailsUrl"]),
        workflow_run,
    }
}

fn issue(node: &Value) -> Result<Issue> {
    Ok(Issue {
        number: number(&node["number"])?,
        url: text(&node["url"]),
        author: login(&node["author"]),
        title: text(&node["title"]),
        body: text(&node["body"]),
        updated: time(&node["updatedAt"]).unwrap_or_default(),
    })
}
