//! The forge's checks on the commit that was pushed: waiting for them, running them again, and making a task of them.

use std::time::Duration;

use super::log;
use super::next::Next;
use super::session::Session;
use super::tasks::{self, Edit, Tasks};
use crate::clock::{self, Time};
use crate::document::task::Task;
use crate::error::Result;
use crate::forge::{Check, CheckState, Pull, words};
use crate::git::CommitId;
use crate::project::proposed::Proposed;
use crate::project::pull_request::{PullRecord, Rerun};
use crate::settings::round::{Errand, Incoming};
use crate::text::{clip, code_span, excerpt, some_of};

const MOST_FIXES: usize = 3;
const MOST_LOGS: usize = 4;
/// For the first check to appear.
const PATIENCE: Duration = Duration::from_secs(600);
/// For one that is expected to appear, in first intervals.
const PATIENT_POLLS: u32 = 10;

pub struct Checks<'a> {
    pub session: &'a Session,
    pub branch: &'a Proposed,
    pub tasks: &'a Tasks,
    /// Its head is the branch's tip.
    pub pull: &'a Pull,
    pub record: &'a mut PullRecord,
    pub poll: Duration,
}

struct Failed<'a> {
    check: &'a Check,
    /// Its summary, and the failing part of its log.
    output: String,
}

impl Checks<'_> {
    /// `Ready` if they are green.
    pub fn look(&mut self) -> Result<Next> {
        let checks = self.session.forge.checks(&self.pull.head)?;
        if let Some(next) = self.wait(&checks) {
            return Ok(next);
        }
        for check in &checks {
            let ci = &mut self.record.ci;
            let passed_on = ci.checks.entry(check.name.clone()).or_default();
            if check.state == CheckState::Passed {
                *passed_on = Some(self.pull.head.clone());
                ci.failing.remove(&check.name);
            } else if check.state == CheckState::Failed {
                ci.failing.insert(check.name.clone());
            }
        }
        let in_state =
            |states: &[CheckState]| Vec::from_iter(checks.iter().filter(|check| states.contains(&check.state)));
        let red = in_state(&[CheckState::Failed, CheckState::Cancelled]);
        if !red.is_empty() {
            return self.on_red(red);
        }
        if let held @ [_, ..] = &in_state(&[CheckState::AwaitsPerson])[..] {
            return Ok(Next::NeedsPerson(format!("{} waits for a person's action", names(held))));
        }
        if in_state(&[CheckState::Passed]).is_empty() {
            return Ok(Next::NeedsPerson("every check was skipped, and no checks is never green".into()));
        }
        if !self.record.ci.failing.is_empty() {
            let names = some_of(self.record.ci.failing.iter().map(|name| excerpt(name, 100)), 5);
            return Ok(Next::NeedsPerson(format!("{names} failed earlier, and has not run on this commit")));
        }
        self.on_green()
    }

    /// Until all have ended. A CI service may list one some time after another.
    fn wait(&self, checks: &[Check]) -> Option<Next> {
        let age = Time::now().since(self.record.shared_at);
        let patience = self.patience();
        if checks.is_empty() {
            let never = format!("no check has started in {}, and no checks is never green", clock::span(PATIENCE));
            return Some(if age < PATIENCE {
                Next::Wait("no check has started yet".into())
            } else {
                Next::NeedsPerson(never)
            });
        }
        let is_outdated = |check: &Check| {
            let rerun = self.record.ci.reruns.get(&check.name);
            rerun.is_some_and(|rerun| {
                rerun.check_id == check.id
                    && rerun.commit == self.pull.head
                    && Time::now().since(rerun.at) < patience
            })
        };
        let running = checks.iter().filter(|check| check.state == CheckState::Pending || is_outdated(check));
        let mut awaited: Vec<&str> = running.map(|check| &*check.name).collect();
        if age < patience {
            let earlier = self.record.ci.checks.keys();
            awaited
                .extend(earlier.filter(|name| checks.iter().all(|check| check.name != **name)).map(String::as_str));
        }
        if !awaited.is_empty() {
            return Some(Next::Wait(format!("waiting for {}", some_of(awaited, 5))));
        }
        (age < self.poll).then(|| Next::Wait("waiting for any further checks".into()))
    }

    fn patience(&self) -> Duration {
        PATIENCE.min(self.poll * PATIENT_POLLS)
    }

    fn fixes(&self) -> impl Iterator<Item = &Task> {
        let prefix = self.prefix();
        self.tasks.all().filter(move |task| task.id.starts_with(&prefix))
    }

    fn prefix(&self) -> String {
        format!("{}ci-", tasks::prefix(self.pull.number))
    }

    fn on_green(&mut self) -> Result<Next> {
        self.record.ci.settled_fixes = self.fixes().map(|task| task.id.clone()).collect();
        let needless = self.fixes().filter(|task| tasks::awaits_reply(task) && !task.is_rejected());
        let edits: Vec<Edit> = needless.map(|task| Edit::Skip { id: task.id.clone(), why: "CI passes" }).collect();
        if edits.is_empty() {
            return Ok(Next::Ready);
        }
        tasks::apply(self.branch, &edits).map(|()| Next::Again)
    }

    fn on_red(&mut self, mut red: Vec<&Check>) -> Result<Next> {
        if let Some(task) = self.fixes().find(|task| !task.state.is_worked()) {
            let why = excerpt(task.blocked_reason().unwrap_or_default(), 300);
            return Ok(Next::NeedsPerson(format!(
                "{} fails, and the task {} is blocked: {why}",
                names(&red),
                task.id
            )));
        }
        if let Some(next) = self.leave_to_base(&mut red)? {
            return Ok(next);
        }
        let failed: Vec<Failed> =
            red.iter().enumerate().map(|(at, check)| self.read(check, at)).collect::<Result<_>>()?;
        let mut flaky = Vec::new();
        for failure in &failed {
            if self.deserves_rerun(failure)? {
                flaky.push(failure.check);
            }
        }
        if !flaky.is_empty() {
            return self.run_again(&flaky);
        }
        let failed: Vec<&Failed> =
            failed.iter().filter(|failure| failure.check.state == CheckState::Failed).collect();
        if failed.is_empty() {
            return Ok(Next::NeedsPerson(format!("{} was cancelled twice", names(&red))));
        }
        if let Some(failure) = failed.iter().find(|failure| self.fixes_of(failure.check) >= MOST_FIXES) {
            return Ok(Next::NeedsPerson(format!(
                "{} still fails after {MOST_FIXES} fixes",
                names(&[failure.check])
            )));
        }
        let id = format!("{}{:.8}", self.prefix(), self.pull.head);
        tasks::apply(self.branch, &[Edit::Add { id, text: task_text(&failed) }]).map(|()| Next::Again)
    }

    /// Takes out of `red` what fails on the base too. Returns what follows if that decides it.
    fn leave_to_base(&self, red: &mut Vec<&Check>) -> Result<Option<Next>> {
        let Pull { base, base_tip, head, .. } = self.pull;
        let has = |checks: &[Check], own: &Check, state| {
            own.state == CheckState::Failed
                && checks.iter().any(|check| check.name == own.name && check.state == state)
        };
        let on_base = self.session.forge.checks(base_tip)?;
        let is_recent = Time::now().since(self.record.shared_at) < self.patience();
        if is_recent && red.iter().any(|check| has(&on_base, check, CheckState::Pending)) {
            return Ok(Some(Next::Wait(format!("waiting for the same checks on {base}"))));
        }
        let theirs: Vec<&Check> = red.extract_if(.., |check| has(&on_base, check, CheckState::Failed)).collect();
        if red.is_empty() {
            return Ok(Some(Next::NeedsPerson(format!(
                "{} fails on {base} too, so it is not ours",
                names(&theirs)
            ))));
        }
        let Some(fork) = self.session.git.merge_base(base_tip, head)?.filter(|fork| fork != base_tip) else {
            return Ok(None);
        };
        let at_fork = self.session.forge.checks(&fork)?;
        let is_mended_there = red
            .iter()
            .any(|check| has(&at_fork, check, CheckState::Failed) && has(&on_base, check, CheckState::Passed));
        let merge = Incoming { name: self.session.on_remote(base), commit: base_tip.clone() };
        Ok(is_mended_there.then(|| Next::Work(Errand { tasks: Vec::new(), merge: Some(merge) })))
    }

    fn read<'a>(&self, check: &'a Check, position: usize) -> Result<Failed<'a>> {
        let log =
            if position < MOST_LOGS { self.session.forge.log(&self.pull.head, check)? } else { String::new() };
        let summary = words::visible(&check.summary);
        let output = format!("{}\n{}", clip(&summary, 3000), log::failing_part(&log));
        Ok(Failed { check, output: output.trim().to_owned() })
    }

    /// Once for each version of the code.
    fn deserves_rerun(&self, Failed { check, output }: &Failed) -> Result<bool> {
        let ci = &self.record.ci;
        if self.has_this_code(ci.reruns.get(&check.name).map(|rerun| &rerun.commit))? {
            return Ok(false);
        }
        let has_passed = self.has_this_code(ci.checks.get(&check.name).and_then(Option::as_ref))?;
        Ok(has_passed || check.state == CheckState::Cancelled || log::looks_flaky(output))
    }

    fn has_this_code(&self, commit: Option<&CommitId>) -> Result<bool> {
        let Proposed { git, shared, .. } = self.branch;
        let Some(commit) = commit.map(|commit| git.commit_named(commit)).transpose()?.flatten() else {
            return Ok(false);
        };
        Ok(shared.code_changes(git, &commit, &self.pull.head)?.is_empty())
    }

    fn run_again(&mut self, checks: &[&Check]) -> Result<Next> {
        for check in checks {
            let rerun = Rerun { commit: self.pull.head.clone(), check_id: check.id.clone(), at: Time::now() };
            self.record.ci.reruns.insert(check.name.clone(), rerun);
        }
        self.record.save(&self.branch.site)?;
        (self.session.output.notice)(&format!("{} may be flaky, so it is run again", names(checks)));
        if !self.session.forge.run_again(checks)? {
            self.branch.commit_empty("chore(ctx): run the checks again")?;
        }
        Ok(Next::Again)
    }

    /// Since CI was last green.
    fn fixes_of(&self, check: &Check) -> usize {
        let recent = self.fixes().filter(|task| !self.record.ci.settled_fixes.contains(&task.id));
        recent.filter(|task| task.title.contains(&name(check))).count()
    }
}

/// As it stays in a task's title, whatever Markdown it holds.
fn name(check: &Check) -> String {
    format!(
        "\"{}\"",
        excerpt(&words::plain(&check.name).replace(['`', '*', '\\', '"', '[', ']', '~', '<'], ""), 100)
    )
}

fn names(checks: &[&Check]) -> String {
    some_of(checks.iter().map(|check| name(check)), 5)
}

fn task_text(failed: &[&Failed]) -> String {
    let all: Vec<String> = failed.iter().map(|failure| name(failure.check)).collect();
    let mut lines = vec![
        format!("Make CI pass: {}", all.join(", ")),
        "It fails on the pull request. Mend the cause, and do not weaken or remove a check.".into(),
    ];
    for Failed { check, output } in failed {
        let link = Some(words::plain(&check.link)).filter(|link| !link.is_empty());
        let link = link.map(|link| format!(", at {}", code_span(&excerpt(&link, 300))));
        lines.push(format!("What {} said{}:", name(check), link.unwrap_or_default()));
        lines.extend(output.lines().map(|line| format!("| {line}")));
    }
    lines.join("\n")
}
