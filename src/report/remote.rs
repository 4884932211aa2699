//! All the machines that share a branch, as the remote has them.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::document::escape;
use crate::document::plan::Plan;
use crate::document::queue::Counts;
use crate::document::task::{State, Task};
use crate::error::{Error, Result};
use crate::git::remote::{Remote, RemoteError};
use crate::git::{CommitId, Git};
use crate::journal::board::{Board, RUNS};
use crate::journal::machine::Machine;
use crate::journal::spend::Spend;
use crate::journal::{RunOutcome, words_of};
use crate::store::Store;
use crate::text::{clip, count, excerpt, some_of, without_tags};
use crate::{secret, template};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct RemoteStatus {
    pub remote: String,
    pub branch: String,
    pub tip: CommitId,
    /// Why this is only what an earlier look found.
    pub outdated: Option<String>,
    counts: Counts,
    #[serde(flatten)]
    spend: Spend,
    leases: Vec<Leased>,
    machines: Vec<Machine>,
    tasks: Vec<RemoteTask>,
    #[serde(skip)]
    pub plan: Plan,
}

#[derive(Serialize)]
struct Leased {
    id: String,
    title: String,
    machine: String,
    run: String,
}

/// One that is unfinished, or that a machine has worked on.
#[derive(Serialize)]
struct RemoteTask {
    id: String,
    title: String,
    state: State,
    reason: Option<String>,
    /// The one that closed it.
    machine: Option<String>,
    verified_by: Option<String>,
    commits: Vec<CommitId>,
}

impl RemoteStatus {
    /// Without a `branch`, the remote must have only one that runs share.
    pub fn fetch(store: &Store, remote: &str, branch: Option<&str>) -> Result<RemoteStatus> {
        let git = Git::open(&store.root)?;
        let remote = Remote::open(&git, remote, PATIENCE)?;
        let branch = branch.map_or_else(|| only_branch(&remote), |name| Ok(name.to_owned()))?;
        let mut board = Board::new(remote, &branch, "seen");
        let outdated = board.fetch(&|| false).err().map(RemoteError::words);
        board.read()?;
        let Some(tip) = board.tip.clone() else {
            let name = &board.remote.name;
            return Err(Error::environment(outdated.map_or(format!("{name} has no branch {branch}"), |why| {
                format!("cannot fetch from {name}: {why}")
            })));
        };
        let machines = board.notes_under(RUNS).filter_map(|(_, note)| note.body(&git).transpose());
        let machines: Vec<Machine> = machines.collect::<Result<_>>()?;
        let path = machines.last().map_or(store.plan.clone(), |last| store.root.join(&last.plan));
        let text = git.relative(&path).map(|path| git.text_at(&tip, &path)).transpose()?.flatten();
        let plan = store.parse_plan(text.unwrap_or_default())?;
        let leases = board.leases().map(|(_, lease)| Leased {
            id: lease.task.into(),
            title: lease.title,
            machine: lease.machine,
            run: lease.run,
        });
        Ok(RemoteStatus {
            remote: board.remote.name.clone(),
            counts: Counts::of(plan.tasks.iter()),
            spend: machines.iter().fold(Spend::default(), |sum, machine| sum.plus(machine.spend)),
            leases: leases.collect(),
            tasks: tasks(&plan, &machines),
            branch,
            tip,
            outdated,
            machines,
            plan,
        })
    }

    /// A total, and then a line for each machine.
    pub fn lines(&self) -> Vec<String> {
        let machine = |machine: &Machine| {
            let is_done = |id| self.plan.get(id).is_none_or(|task| task.state == State::Done);
            let closed =
                machine.tasks.iter().filter(|task| task.verified_by.is_some() && is_done(&task.id)).count();
            let held = some_of(
                self.leases.iter().filter(|lease| lease.run == machine.run).map(|lease| excerpt(&lease.title, 60)),
                8,
            );
            let doing = match machine.outcome {
                _ if !held.is_empty() => format!("has {held}"),
                RunOutcome::Running => "has no task, and has not told of its end".into(),
                outcome => words_of(&outcome),
            };
            format!(
                "{} ({}): {closed} closed, cost {}; {doing}",
                excerpt(&machine.name, 60),
                machine.run,
                machine.spend.cost()
            )
        };
        let mut total = format!(
            "{} on {}: {} of {} tasks finished, {}, cost {}",
            self.branch,
            self.remote,
            self.counts.finished(),
            self.counts.total,
            count(self.machines.len(), "run"),
            self.spend.cost()
        );
        // Every box can be ticked while the final checks fail.
        let unfinished = self.machines.last().filter(|last| last.outcome != RunOutcome::Converged);
        if let Some((last, reason)) = unfinished.and_then(|last| Some((last, last.reason.as_ref()?))) {
            total.push_str(&format!(
                "; the last run ended as {}: {}",
                words_of(&last.outcome),
                excerpt(reason, 200)
            ));
        }
        [total].into_iter().chain(self.machines.iter().map(machine)).collect()
    }

    /// As Markdown, which is also a pull request's description.
    pub fn text(&self) -> Result<String> {
        let words = |text: &str| escape::literal(&excerpt(&secret::redact(text), 500));
        let item = |task: &RemoteTask| {
            let commits = task.commits.iter().map(|commit| format!("{commit:.10}")).collect::<Vec<_>>().join(", ");
            let closed =
                if task.state == State::Done { task.machine.as_ref().zip(task.verified_by.as_ref()) } else { None };
            let closed = closed.map(|(machine, by)| format!("on {machine} ({commits}), verified by {by}"));
            format!(
                "{}: {}",
                words(&task.title),
                words(&closed.or(task.reason.clone()).unwrap_or(task.state.name().into()))
            )
        };
        let in_state = |states: &[State]| {
            self.tasks.iter().filter(|task| states.contains(&task.state)).map(item).collect::<Vec<_>>()
        };
        let lists = [
            ("To review", in_state(&[State::Review])),
            ("Needs you", in_state(&[State::Blocked])),
            ("Not done", in_state(&[State::Open, State::InProgress, State::Skipped])),
            ("Done", in_state(&[State::Done])),
        ];
        let lines: Vec<String> = self.lines().iter().map(|line| words(line)).collect();
        let text = template::render_redacted("report/fleet.md", json!({ "lines": lines, "lists": lists }))?;
        Ok(clip(&without_tags(&text), super::pull_request::LONGEST).into_owned())
    }
}

fn only_branch(remote: &Remote) -> Result<String> {
    let name = &remote.name;
    let branches = Board::shared_branches(remote)?;
    match &branches.map_err(|fault| Error::environment(format!("cannot fetch from {name}: {}", fault.words())))?[..]
    {
        [] => Err(Error::refused(format!("no run has shared a branch through {name}"))),
        [only] => Ok(only.clone()),
        several => {
            Err(Error::usage(format!("runs have shared several branches through {name}: {}", some_of(several, 12)))
                .hint("name one with --branch"))
        }
    }
}

fn tasks(plan: &Plan, machines: &[Machine]) -> Vec<RemoteTask> {
    let worked = machines.iter().flat_map(|machine| machine.tasks.iter().map(move |task| (machine, task)));
    let closed: HashMap<&str, _> =
        worked.filter(|(_, task)| task.verified_by.is_some()).map(|pair| (&*pair.1.id, pair)).collect();
    let tasks = plan.tasks.iter().filter(|task| !task.state.is_finished() || closed.contains_key(&*task.id));
    let describe = |task: &Task| {
        let closed = closed.get(&*task.id);
        RemoteTask {
            id: task.id.clone(),
            title: task.title.clone(),
            state: task.state,
            reason: match task.state {
                State::Blocked => Some(plan.why_blocked(task)),
                State::Review => Some(plan.why_in_review(task)),
                _ => None,
            },
            machine: closed.map(|(machine, _)| machine.name.clone()),
            verified_by: closed.and_then(|(_, task)| task.verified_by.clone()),
            commits: closed.map(|(_, task)| task.commits.clone()).unwrap_or_default(),
        }
    };
    tasks.map(describe).collect()
}
