//! Holding the task file against what it said before the agent had it. No I/O.

use std::collections::{HashMap, HashSet};

use crate::document::inline::CONSENT_TAG;
use crate::document::plan::Plan;
use crate::document::plan_restore::restore;
use crate::document::task::{ADDED_TAG, BLOCKED_NOTE, PROPOSED, State, Task, read_note};
use crate::document::work::Work;
use crate::error::Result;
use crate::text::{code_span, count, excerpt, one_line, some_of};

/// The task file shows the rest: each task that was blocked has a note.
const MAX_REVERSALS_TOLD: usize = 10;

#[derive(Debug, Default)]
pub struct Reconciled {
    pub plan: Plan,
    /// The assigned task was ticked.
    pub claimed: bool,
    pub reversals: Vec<String>,
}

pub struct Reconciler<'a> {
    pub before: &'a Plan,
    pub assigned: Option<&'a str>,
    /// Finished tasks that have rightly left the file.
    pub archived: &'a HashSet<String>,
    pub stamp: &'a str,
    /// Whether new tasks wait for the owner's approval.
    pub holds_new_tasks: bool,
}

impl Reconciler<'_> {
    /// Undoes whatever would make work look finished, and blocks whatever only the owner may decide.
    pub fn reconcile(&self, now: Plan) -> Result<Reconciled> {
        let mut result = Reconciled::default();
        let now = self.undo_rewording(now)?;
        let (now, deleted) = self.put_back_deleted(now)?;
        let now = self.without_new_consent(now, &mut result.reversals)?;
        let earlier: HashMap<&str, &Task> = self.before.tasks.iter().map(|task| (task.id.as_str(), task)).collect();
        let mut edit = now.edit();
        let steps = self.assigned.and_then(|id| self.before.work_of(id)).into_iter().flat_map(Work::boxes);
        let steps: Vec<&str> = steps.filter(|step| !step.state.is_worked()).map(|step| &*step.id).collect();
        let mut ticked: Vec<&Task> = Vec::new();
        for task in now.tasks.iter() {
            let before = earlier.get(task.id.as_str()).copied();
            let was = before.map_or(State::Open, |before| before.state);
            let name = excerpt(&task.title, 80);
            let mut state = task.state;
            if was == State::Review && state != State::Review {
                state = was;
                result
                    .reversals
                    .push(format!("put \"{name}\" back in review: only the owner can approve or reject it"));
            } else if state.is_closed() && was != state {
                state = was;
                match steps.contains(&&*task.id) {
                    true => ticked.push(task),
                    false => result
                        .reversals
                        .push(format!("reopened \"{name}\": it was ticked, but it is not this iteration's task")),
                }
            } else if was == State::Blocked && !matches!(state, State::Blocked | State::Skipped) {
                state = was;
                result.reversals.push(format!(
                    "blocked \"{name}\" again: only the owner can unblock it, with `ctx task answer`"
                ));
            }
            let added_during = before.map_or(self.assigned, |before| before.added_during.as_deref());
            let is_held = before.is_none() && added_during.is_some() && self.holds_new_tasks;
            let doubt = doubt(before, task, deleted.contains(&task.id))
                .or_else(|| self.gate_doubt(before, now.work(task)))
                .filter(|_| was != State::Review);
            edit.state(task, if doubt.is_some() || is_held { State::Blocked } else { state });
            if let Some(during) = added_during.filter(|during| task.added_during.as_deref() != Some(during)) {
                edit.tag(task, ADDED_TAG, during);
            }
            match doubt {
                Some(doubt) => {
                    edit.note(task, self.stamp, &format!("{BLOCKED_NOTE}{doubt}"));
                    result.reversals.push(format!("kept and blocked \"{name}\": {doubt}"));
                }
                None if is_held => {
                    _ = edit.note(
                        task,
                        self.stamp,
                        &format!("{BLOCKED_NOTE}{PROPOSED}, so it waits for your approval"),
                    )
                }
                None if deleted.contains(&task.id) => {
                    result.reversals.push(format!("put back the finished task \"{name}\", which was deleted"))
                }
                None => {}
            }
        }
        if result.reversals.len() > MAX_REVERSALS_TOLD + 1 {
            let more = result.reversals.split_off(MAX_REVERSALS_TOLD).len();
            result.reversals.push(format!("undid {} to the task file", count(more, "more change")));
        }
        result.claimed = !ticked.is_empty() && ticked.len() == steps.len();
        result.plan = now.with_text(edit.apply())?;
        // Steps are ticked together, so the next agent learns from a note how far this one came.
        if !ticked.is_empty()
            && !result.claimed
            && let Some(lead) = self.assigned.and_then(|id| result.plan.get(id))
        {
            let titles = some_of(ticked.iter().map(|step| format!("\"{}\"", excerpt(&step.title, 60))), 12);
            let note = format!("an agent had got through these steps: {titles}");
            result.plan = now.with_text(result.plan.edit().note(lead, self.stamp, &note).apply())?;
        }
        Ok(result)
    }

    /// A heading's gate is guarded like a check. A new task may go under a gate that was there before.
    fn gate_doubt(&self, before: Option<&Task>, work: Work) -> Option<String> {
        let old = before.and_then(|task| self.before.work(task).gate());
        let new = work.gate();
        let mut gates =
            work.plan.outline.ancestry(work.task.heading).map(|index| &work.plan.outline.headings[index].gate);
        let is_same = match before {
            Some(before) => before.state.is_finished() || old == new,
            None => {
                gates.all(|gate| gate.is_none() || self.before.outline.headings.iter().any(|old| old.gate == *gate))
            }
        };
        let old = show(old.as_deref());
        let new = show(new.as_deref());
        (!is_same).then(|| {
            format!("its gate was changed during the run, from {old} to {new}; answer to confirm the gate")
        })
    }

    /// Only the owner can allow changes to the tests.
    fn without_new_consent(&self, now: Plan, reversals: &mut Vec<String>) -> Result<Plan> {
        let has_tag = |task: &Task| !task.layout.consent_tags.is_empty();
        let tasks =
            now.tasks.iter().filter(|task| has_tag(task) && !self.before.get(&task.id).is_some_and(has_tag));
        let had_tag = |title: &str| {
            self.before.outline.headings.iter().any(|old| old.consents_to_test_changes && old.title == title)
        };
        let headings = now
            .outline
            .headings
            .iter()
            .filter(|heading| heading.consents_to_test_changes && !had_tag(&heading.title));
        let in_tasks = tasks.map(|task| (&task.title, task.layout.consent_tags.clone()));
        let places: Vec<_> =
            in_tasks.chain(headings.map(|heading| (&heading.title, vec![heading.range.clone()]))).collect();
        let mut edit = now.edit();
        for (title, ranges) in &places {
            reversals.push(format!(
                "removed #{CONSENT_TAG} from \"{}\": only the owner can allow that",
                excerpt(title, 80)
            ));
            ranges.iter().for_each(|range| _ = edit.remove_tags(range.clone(), CONSENT_TAG));
        }
        if places.is_empty() { Ok(now) } else { now.with_text(edit.apply()) }
    }

    fn missing<'a>(&'a self, now: &Plan) -> Vec<&'a Task> {
        let present: HashSet<&str> = now.tasks.iter().map(|task| task.id.as_str()).collect();
        let has_left = |task: &Task| task.state.is_finished() && self.archived.contains(&task.id);
        self.before.tasks.iter().filter(|task| !present.contains(task.id.as_str()) && !has_left(task)).collect()
    }

    /// Agents often tick a task and add a remark, such as "(done)", which would make it another task.
    fn undo_rewording(&self, now: Plan) -> Result<Plan> {
        let Some(old) = self.assigned.and_then(|id| self.before.get(id)) else { return Ok(now) };
        let remark = |task: &Task| {
            task.title.strip_prefix(&old.title).filter(|rest| rest.starts_with([' ', ':', '.', ','])).map(one_line)
        };
        let is_missing = now.get(&old.id).is_none();
        let may_be_it = |task: &Task| task.id == old.id || (is_missing && self.before.get(&task.id).is_none());
        let mut ticks = now.tasks.iter().filter(|task| task.state == State::Done && may_be_it(task));
        let Some((task, remark)) = ticks.find_map(|task| Some((task, remark(task)?))) else { return Ok(now) };
        let text = &self.before.text;
        let ticked = format!(
            "{}x{}",
            &text[old.layout.head.start..old.layout.mark.start],
            &text[old.layout.mark.end..old.layout.head.end]
        );
        now.with_text(now.edit().head(task, &ticked).note(task, self.stamp, &remark).apply())
    }

    fn put_back_deleted(&self, mut now: Plan) -> Result<(Plan, HashSet<String>)> {
        let missing = self.missing(&now);
        if now.tasks.is_empty()
            && missing.len() == self.before.tasks.len()
            && !missing.is_empty()
            && now.text.trim().is_empty()
        {
            now = self.before.clone();
        } else if !missing.is_empty() {
            now = now.with_text(restore(&now, self.before, &missing)?)?;
        }
        Ok((now, missing.into_iter().map(|task| task.id.clone()).collect()))
    }
}

/// A change that the owner may have made by hand, or the agent to get rid of work. Only the owner knows which.
fn doubt(before: Option<&Task>, task: &Task, was_deleted: bool) -> Option<String> {
    let confirm_drop = "skip it with `ctx task skip` if you meant that, or answer to have it done";
    let old_check = before.and_then(|before| before.check.as_deref());
    if was_deleted && !task.state.is_finished() {
        Some(format!("it was deleted or reworded during the run; {confirm_drop}"))
    } else if task.state == State::Skipped && before.is_none_or(|before| before.state != State::Skipped) {
        Some(format!("it was skipped during the run; {confirm_drop}"))
    } else if task.may_change_tests && before.is_some_and(|before| !before.may_change_tests) {
        Some(format!("it was moved to where #{CONSENT_TAG} holds during the run; answer to confirm that"))
    } else if task.check.as_deref() != old_check {
        Some(format!(
            "its check was changed during the run, from {} to {}; answer to confirm the check",
            show(old_check),
            show(task.check.as_deref())
        ))
    } else {
        None
    }
}

fn show(command: Option<&str>) -> String {
    command.map_or("none".into(), |command| code_span(&excerpt(command, 400)))
}

/// Box lines are accounted for by their ids, and finished tasks may have been archived.
pub fn has_lost_lines(before: &Plan, now: &Plan) -> bool {
    let mut kept: HashSet<&str> = now.text.lines().map(str::trim).chain([""]).collect();
    for task in before.tasks.iter() {
        let lines = before.own_text(task).lines().map(str::trim);
        kept.extend(lines.take(if task.state.is_finished() { usize::MAX } else { 1 }));
    }
    // A note of the owner's is stamped anew when the run takes it in.
    let notes: HashSet<&String> = now.tasks.iter().flat_map(|task| &task.notes).map(|note| &note.text).collect();
    let is_kept = |line: &str| {
        kept.contains(line.trim_start_matches('\u{feff}').trim())
            || kept.contains(line.trim())
            || read_note(line.trim()).is_some_and(|note| notes.contains(&note.text))
    };
    !before.text.lines().all(is_kept)
}

/// Whether tasks were added or annotated. A tick that was undone is no news.
pub fn has_news(before: &Plan, now: &Plan) -> bool {
    let facts =
        |plan: &'_ Plan| plan.tasks.iter().map(|task| (task.id.clone(), task.notes.len())).collect::<Vec<_>>();
    facts(before) != facts(now)
}
