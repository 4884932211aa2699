//! The description of a pull request for a branch, over all of its runs.

use serde_json::{Value, json};

use super::verdict::Standing;
use crate::document::escape;
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::git::Git;
use crate::journal::spend::Spend;
use crate::journal::summary::{Recorded, Summary};
use crate::journal::task::TaskSummary;
use crate::journal::{Proof, RunDir, words_of};
use crate::project::Project;
use crate::project::branch::Branch;
use crate::project::commits::{self, Logged};
use crate::store::config::Config;
use crate::text::{clip, code_span, count, excerpt, fenced, printable, shell_word, without_tags};
use crate::{clock, secret, template};

/// GitHub refuses a description of more than 65,536 characters, and people add to ours.
pub(super) const LONGEST: usize = 50_000;
const LONGEST_DIFF: usize = 3000;

/// A branch as it is proposed on a forge.
pub struct Offer<'a> {
    pub branch: &'a Branch,
    /// As in `origin/main`.
    pub base: &'a str,
    pub commits: &'a [Logged],
    pub tasks: &'a [&'a Task],
    /// Why its verdict does not hold.
    pub problems: &'a [String],
    pub issue: Option<u64>,
}

struct Description<'a> {
    runs: &'a [Summary],
    /// No other is named.
    commits: &'a [Logged],
    /// As they are today.
    tasks: &'a [&'a Task],
}

/// For `ctx report --markdown`. A run in the owner's checkout stands alone.
pub fn describe(run: &RunDir, project: &Project) -> Result<String> {
    let all = &project.runs;
    let on_branch =
        all.iter().find(|other| other.branch.as_ref().is_some_and(|branch| branch.runs.contains(&run.id)));
    let dirs = match on_branch.and_then(|other| Some((other, other.branch.as_ref()?))) {
        Some((other, branch)) => branch.runs.iter().map(|id| RunDir::named(&other.site, id)).collect(),
        None => vec![run.clone()],
    };
    let runs = summaries(project, &dirs)?;
    let Some(last) = runs.last() else { return Ok(String::new()) };
    // The request is for this branch alone.
    let name = last.start.branch.as_deref().unwrap_or_default();
    let mut project = project.clone();
    project.runs = all.on_branch(name);
    let (_, plan) = project.view_of_run(last)?;
    let git = Git::open(&project.checkout.root)?;
    let tip = Branch::new(name).tip(&git)?.or(git.commit_named("HEAD")?).unwrap_or_default();
    let searches: Vec<String> = dirs.iter().map(|run| format!("--grep=Ctx-Run: {}", run.id)).collect();
    let revisions = searches.iter().map(String::as_str).chain(["--fixed-strings", &*tip]);
    let commits = commits::read(&git, &revisions.collect::<Vec<_>>())?;
    let description = Description { runs: &runs, commits: &commits, tasks: &plan.tasks.iter().collect::<Vec<_>>() };
    let mut values = description.values([("Gate", &last.start.gate), ("At the end", &last.start.until)]);
    values["verdict"] = json!(words(&Standing::of(last, &project.checkout)?.words));
    values["failing"] = json!(last.end_failure.as_ref().map(|failure| words(&failure.summary)));
    render(values)
}

/// `config` has the gate and the set-up that the verdict was given with.
pub fn describe_offer(offer: &Offer, project: &Project, config: &Config) -> Result<String> {
    let site = project.checkout.site_of_branch(&offer.branch.name);
    let named = offer.commits.iter().filter_map(|commit| commit.trailer("Ctx-Run"));
    let mut ids: Vec<&str> = named.chain(offer.branch.runs.last().map(String::as_str)).collect();
    ids.retain(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
    ids.sort();
    ids.dedup();
    let runs = summaries(project, &Vec::from_iter(ids.iter().map(|id| RunDir::named(&site, id))))?;
    let description = Description { runs: &runs, commits: offer.commits, tasks: offer.tasks };
    let mut values = description.values([("Gate", &config.gate), ("Set-up", &config.setup)]);
    values["verdict"] = json!(match (offer.problems, &config.gate) {
        ([], Some(_)) =>
            "The work holds as a whole: the gate, the tasks' checks and the tests from before it pass".into(),
        ([], None) => "There is no gate, so only the tasks' own checks were run, and none fails".into(),
        (problems, _) => words(&format!("The work does not hold as a whole: {}", problems.join("; "))),
    });
    let mut command = format!("ctx verify --against {}", shell_word(offer.base));
    command.push_str(&format!(" --gate {}", shell_word(config.gate.as_deref().unwrap_or_default())));
    command.extend(config.setup.iter().map(|setup| format!(" --setup {}", shell_word(setup))));
    values["rerun"] = json!(fenced(&(command + &project.checkout.plan_flag())));
    values["issue"] = json!(offer.issue);
    render(values)
}

fn summaries(project: &Project, runs: &[RunDir]) -> Result<Vec<Summary>> {
    let summaries: Vec<Summary> =
        runs.iter().filter(|run| run.has_journal()).map(|run| project.runs.summary(run)).collect::<Result<_>>()?;
    for start in summaries.iter().map(|summary| &summary.start) {
        let lines = [&start.gate, &start.until, &start.setup].into_iter().flatten().chain([&start.agent]);
        lines.for_each(|line| secret::known::learn_command(line));
    }
    Ok(summaries)
}

fn render(values: Value) -> Result<String> {
    Ok(clip(&without_tags(&template::render_redacted("report/pull-request.md", values)?), LONGEST).into_owned())
}

impl Description<'_> {
    fn values(&self, commands: [(&str, &Option<String>); 2]) -> Value {
        let Description { runs, .. } = *self;
        let items = self.items();
        let in_state = |states: &[State]| {
            Vec::from_iter(items.iter().filter(|(state, _)| states.contains(state)).map(|(_, item)| item))
        };
        let titles = |of: fn(&Summary) -> &[Recorded]| {
            runs.iter().flat_map(of).map(|entry| words(&entry.title)).collect::<Vec<_>>()
        };
        let shown = |line: &String| code_span(&excerpt(&secret::redact(line), 300));
        let commands = commands.iter().filter_map(|(name, line)| Some((name, shown(line.as_ref()?))));
        json!({
            "total": items.len(),
            "done": in_state(&[State::Done]),
            "reviews": in_state(&[State::Review]),
            "left": in_state(&[State::Open, State::InProgress, State::Blocked, State::Skipped]),
            "outcome": runs.last().map(|last| words_of(&last.outcome())),
            "reason": runs.last().map(|last| words(&last.reason())),
            "commands": commands.collect::<Vec<_>>(),
            "lists": [("Decisions", titles(|run| &run.decisions)), ("Learnings", titles(|run| &run.learnings))],
            "runs": count(runs.len(), "run"),
            "iterations": count(runs.iter().map(Summary::iteration_count).sum(), "iteration"),
            "duration": clock::span(runs.iter().map(Summary::duration).sum()),
            "cost": runs.iter().fold(Spend::default(), |sum, run| sum.plus(run.spend)).cost(),
            "failing": null,
            "rerun": null,
            "issue": null,
        })
    }

    /// Each task with its state, which the owner may have changed since the run.
    fn items(&self) -> Vec<(State, Value)> {
        let mut worked: Vec<&TaskSummary> = Vec::new();
        for task in self.runs.iter().flat_map(|run| &run.tasks) {
            match worked.iter_mut().find(|known| known.id == task.id) {
                Some(known) if task.attempts > 0 => *known = task,
                Some(_) => {}
                None => worked.push(task),
            }
        }
        let mut items = Vec::new();
        let mut seen: Vec<&str> = worked.iter().map(|task| &*task.id).collect();
        for commit in self.commits.iter().filter(|commit| commit.closes_task()) {
            let Some(id) = commit.task().filter(|id| !seen.contains(id)) else { continue };
            seen.push(id);
            items.push(self.item_of_commit(id, commit));
        }
        items.extend(worked.into_iter().map(|task| self.item(task)));
        items
    }

    fn today(&self, id: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id == id).copied()
    }

    /// By their trailers, since a rebase gives them other ids than the journal has.
    fn commits_of(&self, id: &str) -> Vec<String> {
        let own = self.commits.iter().filter(|commit| commit.task() == Some(id));
        own.map(|commit| format!("{:.10}", commit.id)).collect()
    }

    fn item(&self, task: &TaskSummary) -> (State, Value) {
        let state = self.today(&task.id).map_or(task.state, |now| now.state);
        let evidence = match (task.state, task.proof) {
            (State::Review, _) => "Approved by the owner after review.".into(),
            (State::Done, Some(proof)) if !task.is_owners_tick() => {
                let provisional = if task.provisional { " The gate had not passed yet." } else { "" };
                format!("Verified by {}. Proof: {}.{provisional}", task.evidence(), proof.describe_to_others())
            }
            _ => "Closed by the owner, and not verified.".into(),
        };
        let diff = task.review.as_ref().map(|review| &review.diff).filter(|diff| !diff.is_empty());
        let item = json!({
            "title": words(&task.title),
            "state": state.name(),
            "commits": self.commits_of(&task.id),
            "account": task.summary.as_ref().map(|summary| words(&summary.body)),
            "evidence": evidence,
            "reason": task.reason.as_deref().filter(|_| state == task.state).map(words),
            "diff": diff.map(|diff| fenced(&printable(&secret::redact(&clip(diff, LONGEST_DIFF))))),
        });
        (state, item)
    }

    /// For work whose journal is on another machine.
    fn item_of_commit(&self, id: &str, commit: &Logged) -> (State, Value) {
        let today = self.today(id);
        let state = today.map_or(State::Done, |task| task.state);
        let proof = commit.trailer("Ctx-Proof").and_then(|name| serde_json::from_value::<Proof>(json!(name)).ok());
        let evidence = match (commit.trailer("Ctx-Review"), proof) {
            (Some(_), _) => "Approved by the owner after review.".into(),
            (None, Some(proof)) => format!("Its commit gives as proof: {}.", proof.describe_to_others()),
            (None, None) => "Its commit names no proof.".into(),
        };
        let item = json!({
            "title": words(today.map_or(&commit.subject, |task| &task.title)),
            "state": state.name(),
            "commits": self.commits_of(id),
            "account": null,
            "evidence": evidence,
            "reason": commit.trailer("Ctx-Review").filter(|_| state == State::Review).map(words),
            "diff": null,
        });
        (state, item)
    }
}

fn words(text: &str) -> String {
    escape::literal(&excerpt(&secret::redact(text), 500))
}
