//! What the owner has to look at: the questions, and each finished task with its proof.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use super::diff::Diff;
use super::journals::Journals;
use super::verdict::Standing;
use crate::document::plan::Plan;
use crate::document::queue::Queue;
use crate::document::task::{State, Task, read_note};
use crate::error::{Error, Result};
use crate::git::{CommitId, Git};
use crate::journal::summary::Summary;
use crate::journal::task::{JudgeSummary, TaskSummary};
use crate::journal::{Account, Proof, RunDir};
use crate::project::branch::MERGE_TASK;
use crate::project::commits::Logged;
use crate::project::{Project, Runs, View};
use crate::store::{MEMORY, Store, file};
use crate::text::clip;

/// Work that has landed is listed for this many runs.
const LATEST_RUNS: usize = 5;
const LONGEST_DIFF: usize = 2 << 20;

#[derive(Serialize)]
pub struct Review {
    pub questions: Vec<Question>,
    /// Those that await review come first.
    pub tasks: Vec<Item>,
    pub branches: Vec<Waiting>,
}

#[derive(Serialize)]
pub struct Question {
    pub id: String,
    pub title: String,
    pub question: String,
    pub wants: Wish,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Wish {
    Answer,
    /// An agent or an import brought the task.
    Approval,
    /// It is a person's box.
    Tick,
}

/// A branch with work that has not landed.
#[derive(Serialize)]
pub struct Waiting {
    pub name: String,
    pub is_live: bool,
    pub verdict: Option<Standing>,
}

#[derive(Serialize)]
pub struct Item {
    pub id: String,
    pub title: String,
    pub state: State,
    /// Below the title, without the dated notes.
    pub words: String,
    /// Why it awaits review.
    pub why: Option<String>,
    /// What the owner has sent it back with.
    pub comments: Vec<String>,
    /// `None` once it has landed.
    pub branch: Option<String>,
    pub summary: Option<Account>,
    pub proof: Option<Proof>,
    pub proof_in_words: Option<&'static str>,
    pub passed: Vec<String>,
    pub judge: Option<JudgeSummary>,
    pub judge_cost: Option<String>,
    pub commits: Vec<CommitId>,
    pub seen: bool,
    /// The commits before and after each piece of its work.
    #[serde(skip)]
    spans: Vec<(CommitId, CommitId)>,
}

impl Review {
    /// With `branch`, only the work of the runs on that.
    pub fn of(
        project: &Project,
        view: &View,
        queue: &Queue,
        branch: Option<&str>,
        journals: &mut Journals,
    ) -> Result<Review> {
        let plan = &queue.plan;
        let is_meant = |name: &str| branch.is_none_or(|wanted| wanted == name);
        let mut gathered = Gathered {
            plan,
            tasks: plan.tasks.iter().map(|task| (&*task.id, task)).collect(),
            items: Vec::new(),
            index: HashMap::new(),
        };
        let branches = view.unlanded.iter().filter_map(|other| Some((other, other.run.branch.as_ref()?)));
        let branches: Vec<_> = branches.filter(|(_, branch)| is_meant(&branch.name)).collect();
        let history = Runs::history(&project.checkout)?;
        let mut is_known = !branches.is_empty();
        for (age, run) in history.iter().rev().enumerate().rev() {
            if age >= LATEST_RUNS && branches.iter().all(|(_, branch)| !branch.runs.contains(&run.id)) {
                continue;
            }
            let summary = journals.summary(&project.runs, run)?;
            if summary.start.plan == view.store.name(&view.store.plan)
                && is_meant(summary.start.branch.as_deref().unwrap_or("HEAD"))
            {
                is_known = true;
                gathered.take_run(&summary);
            }
        }
        if let Some(name) = branch.filter(|_| !is_known) {
            return Err(
                Error::refused(format!("there has been no run on {name}")).hint("`ctx status` lists the runs")
            );
        }
        let mut waiting = Vec::new();
        for (other, branch) in &branches {
            gathered.take_branch(&branch.name, &other.commits()?);
            let last = other
                .run
                .worth_reporting()?
                .map(|run: RunDir| journals.summary(&project.runs, &run))
                .transpose()?;
            let verdict = last.map(|summary| Standing::of(&summary, &project.checkout)).transpose()?;
            waiting.push(Waiting { name: branch.name.clone(), is_live: other.run.is_live, verdict });
        }
        let is_first = |task: &&Task| {
            plan.work(task)
                .boxes()
                .find(|step| step.state == State::Review)
                .is_some_and(|first| first.line == task.line)
        };
        for task in
            plan.tasks.iter().filter(|task| branch.is_none() && task.state == State::Review).filter(is_first)
        {
            gathered.item(&task.id);
        }
        let seen = read_seen(&project.checkout)?;
        let mut tasks = gathered.items;
        tasks.retain(Item::is_finished);
        for item in &mut tasks {
            item.seen = item.commits.last().is_some_and(|commit| seen.contains(&**commit));
        }
        tasks.sort_by_key(|item| item.state != State::Review);
        let questions = queue.tasks().filter(|task| queue.needs_owner(task)).map(|task| Question::of(queue, task));
        Ok(Review { questions: questions.collect(), tasks, branches: waiting })
    }
}

impl Question {
    pub fn of(queue: &Queue, task: &Task) -> Question {
        let wants = match task.state {
            _ if task.awaits_approval() => Wish::Approval,
            State::Blocked => Wish::Answer,
            _ => Wish::Tick,
        };
        Question {
            id: task.id.clone(),
            title: task.title.clone(),
            question: queue.obstacle(task).unwrap_or_default(),
            wants,
        }
    }
}

/// The items so far.
struct Gathered<'a> {
    plan: &'a Plan,
    tasks: HashMap<&'a str, &'a Task>,
    items: Vec<Item>,
    index: HashMap<String, usize>,
}

impl Gathered<'_> {
    /// `None` if the plan has no such task any more.
    fn item(&mut self, id: &str) -> Option<&mut Item> {
        let task = self.tasks.get(id)?;
        let index = *self.index.entry(id.to_owned()).or_insert(self.items.len());
        if index == self.items.len() {
            self.items.push(Item::new(self.plan, task));
        }
        self.items.get_mut(index)
    }

    fn take_run(&mut self, summary: &Summary) {
        for task in summary.tasks.iter().filter(|task| !task.spans.is_empty()) {
            self.item(&task.id).into_iter().for_each(|item| item.take(task));
        }
    }

    /// The commits may be those of another machine, of whose run there is no journal here.
    fn take_branch(&mut self, name: &str, commits: &[Logged]) {
        for commit in commits {
            let Some(item) = commit.task().and_then(|id| self.item(id)) else { continue };
            item.branch = Some(name.to_owned());
            if !item.commits.contains(&commit.id) {
                item.commits.push(commit.id.clone());
                item.spans.extend(commit.parents.first().map(|parent| (parent.clone(), commit.id.clone())));
                item.set_proof(
                    commit.trailer("Ctx-Proof").and_then(|name| serde_json::from_value(name.into()).ok()),
                );
            }
        }
    }
}

impl Item {
    fn new(plan: &Plan, task: &Task) -> Item {
        let work = plan.work(task);
        let own = if task.step_of.is_some() { &plan.text[work.range()] } else { plan.own_text(task) };
        let lines = own.lines().skip(1).map(str::trim).filter(|line| read_note(line).is_none());
        Item {
            id: task.id.clone(),
            title: work.title().to_owned(),
            state: task.state,
            words: clip(lines.collect::<Vec<_>>().join("\n").trim(), 8000).into_owned(),
            why: task.reviews().next().filter(|_| task.state == State::Review).map(str::to_owned),
            comments: task.rejections().into_iter().map(str::to_owned).collect(),
            branch: None,
            summary: None,
            proof: None,
            proof_in_words: None,
            passed: Vec::new(),
            judge: None,
            judge_cost: None,
            commits: Vec::new(),
            seen: false,
            spans: Vec::new(),
        }
    }

    fn take(&mut self, task: &TaskSummary) {
        self.commits.extend_from_slice(&task.commits);
        self.spans.extend_from_slice(&task.spans);
        self.summary = task.summary.clone();
        self.set_proof(task.proof);
        self.passed = task.passed.clone();
        self.judge = task.judge.clone();
        self.judge_cost = task.judge.as_ref().map(|judge| judge.spend.cost());
    }

    fn set_proof(&mut self, proof: Option<Proof>) {
        self.proof = proof;
        self.proof_in_words = proof.map(Proof::describe);
    }

    /// A task that is skipped is listed for as long as its code is in the way of a landing.
    fn is_finished(&self) -> bool {
        match self.state {
            State::Done | State::Review => true,
            State::Skipped => self.branch.is_some(),
            _ => !self.comments.is_empty(),
        }
    }

    /// Whether it has yet to be looked at or decided.
    pub fn is_due(&self) -> bool {
        matches!(self.state, State::Review | State::Skipped) || (self.state == State::Done && !self.seen)
    }

    /// Without the memory. A task that was sent back has one for each time that it was done.
    pub fn diffs(&self, store: &Store) -> Result<Vec<Diff>> {
        let git = Git::open(&store.root)?;
        let memory = MEMORY.iter().map(|name| store.path(name)).chain([store.plan.clone()]);
        let excluded: Vec<String> = memory
            .filter_map(|path| git.relative(&path))
            .map(|path| format!(":(exclude,literal){}", path.display()))
            .collect();
        let diff = |(from, to): &(CommitId, CommitId)| {
            if git.commit_named(from)?.is_none() || git.commit_named(to)?.is_none() {
                return Ok(Diff::read("", Some(format!("The commit {to:.12} is no longer in the repository."))));
            }
            let mut paths = excluded.clone();
            let mut from = from.clone();
            // Of a merge with the owner's commits, only the files that had to be merged are its work.
            if let Some(owners) = git.commit_named(&format!("{to}^2"))?.filter(|_| self.id.starts_with(MERGE_TASK))
            {
                let merged =
                    git.call(&["diff-tree", "-r", "-c", "-z", "--name-only", "--no-commit-id", to]).paths()?;
                paths.extend(merged.iter().map(|path| format!(":(literal){}", path.display())));
                if !merged.is_empty() {
                    from = owners;
                }
            }
            let call = git.call(&["-c", "core.quotePath=false", "diff-tree", "-r", "-p", "-M", &from, to, "--"]);
            let text = call.with(|command| command.args(&paths)).clipped(LONGEST_DIFF)?;
            let note = (text.len() >= LONGEST_DIFF)
                .then(|| format!("The diff is cut here. All of it: git diff {from:.12} {to:.12}"));
            Ok(Diff::read(&text, note))
        };
        self.spans.iter().map(diff).collect()
    }

    /// It is unseen again once it has another commit.
    pub fn mark_seen(&self, store: &Store) -> Result<()> {
        let Some(commit) = self.commits.last().filter(|_| !self.seen) else { return Ok(()) };
        file::append(&seen_file(store), &format!("{commit}\n"))
    }
}

fn seen_file(store: &Store) -> PathBuf {
    store.common_dir().join("seen")
}

fn read_seen(store: &Store) -> Result<HashSet<String>> {
    Ok(file::read(&seen_file(store))?.unwrap_or_default().lines().map(str::to_owned).collect())
}
