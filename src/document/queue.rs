//! Which tasks are ready, which comes next, and whether the plan is finished.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::plan::Plan;
use super::plan_read::Unread;
use super::task::{FOR_A_PERSON, State, Task};
use crate::error::{Error, Result};
use crate::text::some_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// No tasks were found, which is not the same as none being left.
    Empty,
    Ready,
    /// Tasks are left, and none can be started.
    Blocked,
    Finished,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Standing::Empty => "empty",
            Standing::Ready => "ready",
            Standing::Blocked => "blocked",
            Standing::Finished => "finished",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub total: usize,
    pub open: usize,
    pub in_progress: usize,
    pub blocked: usize,
    pub review: usize,
    pub done: usize,
    pub skipped: usize,
}

impl Counts {
    pub fn of<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Counts {
        let mut counts = Counts::default();
        tasks.into_iter().for_each(|task| counts.add(task));
        counts
    }

    pub fn add(&mut self, task: &Task) {
        self.total += 1;
        *match task.state {
            State::Open => &mut self.open,
            State::InProgress => &mut self.in_progress,
            State::Blocked => &mut self.blocked,
            State::Review => &mut self.review,
            State::Done => &mut self.done,
            State::Skipped => &mut self.skipped,
        } += 1;
    }

    pub fn finished(&self) -> usize {
        self.done + self.skipped
    }

    pub fn unfinished(&self) -> usize {
        self.total - self.finished()
    }
}

/// A plan, or one milestone of it, seen as work to do.
#[derive(Debug, Clone)]
pub struct Queue {
    pub plan: Plan,
    /// Ids of finished tasks that were moved to the archive.
    archived: HashSet<String>,
    /// Filled only if some task has `#after:`.
    index_of: HashMap<String, usize>,
    in_scope: Vec<bool>,
    /// Tasks were named, so the optional ones in scope are wanted.
    takes_optional: bool,
    /// No task in scope then counts as finished.
    pub may_be_empty: bool,
    /// The ids of the tasks that a run elsewhere has or has finished, each with the reason.
    taken: HashMap<String, String>,
    /// The id of a task for which all others wait.
    first: Option<String>,
}

impl Queue {
    /// `archived` is asked only when the answer can matter.
    pub fn new(plan: Plan, archived: impl FnOnce() -> Result<Vec<Task>>) -> Result<Queue> {
        let mut links = plan.tasks.iter().flat_map(|task| &task.after).peekable();
        let indexed = if links.peek().is_some() { &plan.tasks[..] } else { &[] };
        let index_of: HashMap<_, _> =
            indexed.iter().enumerate().map(|(index, task)| (task.id.clone(), index)).collect();
        let needs_archive = plan.tasks.is_empty() || links.any(|id| !index_of.contains_key(id));
        let archived =
            if needs_archive { archived()?.into_iter().map(|task| task.id).collect() } else { HashSet::new() };
        Ok(Queue {
            in_scope: vec![true; plan.tasks.len()],
            plan,
            archived,
            index_of,
            takes_optional: false,
            may_be_empty: false,
            taken: HashMap::new(),
            first: None,
        })
    }

    /// Narrows the queue to a heading and all under it, and the tasks in `also`.
    pub fn narrow(&mut self, milestone: &str, also: &HashSet<String>) -> Result<()> {
        let outline = &self.plan.outline;
        let headings = outline.find(milestone)?;
        if headings.is_empty() && also.is_empty() {
            let known = some_of(outline.headings.iter().map(|heading| format!("\"{}\"", heading.title)), 12);
            let hint = if known.is_empty() {
                "the task file has no headings".into()
            } else {
                format!("there are {known}")
            };
            return Err(Error::refused(format!("no milestone is called \"{milestone}\"")).hint(hint));
        }
        let under = |task: &Task| outline.ancestry(task.heading).any(|index| headings.contains(&index));
        self.in_scope = self.plan.tasks.iter().map(|task| under(task) || also.contains(&task.id)).collect();
        Ok(())
    }

    /// Narrows the queue further, to these tasks and their subtasks, and the tasks in `also`.
    pub fn only(&mut self, ids: &[String], also: &HashSet<String>) {
        let named: Vec<&Task> = self.plan.tasks.iter().filter(|task| ids.contains(&task.id)).collect();
        let of_named = |task| {
            let work = self.plan.work(task);
            work.boxes().chain(work.subtasks())
        };
        let wanted: HashSet<usize> = named.into_iter().flat_map(of_named).map(|task| task.line).collect();
        for (task, in_scope) in self.plan.tasks.iter().zip(&mut self.in_scope) {
            *in_scope &= wanted.contains(&task.line) || also.contains(&task.id);
        }
        self.takes_optional = true;
    }

    /// For a milestone with no tasks left: those of its tasks that were archived, if any.
    pub fn set_archived(&mut self, tasks: Vec<Task>) {
        self.archived = tasks.into_iter().map(|task| task.id).collect();
    }

    pub fn leave_to_others(&mut self, taken: HashMap<String, String>) {
        self.taken = taken;
    }

    /// No other task is ready for as long as this one is.
    pub fn put_first(&mut self, id: &str) {
        self.first = self.plan.get(id).filter(|task| self.is_ready(task)).map(|task| task.id.clone());
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.plan.tasks.iter().zip(&self.in_scope).filter(|(_, in_scope)| **in_scope).map(|(task, _)| task)
    }

    /// The unfinished tasks that are wanted. The first of a heading's steps stands for them all.
    pub fn pieces_of_work(&self) -> impl Iterator<Item = &Task> {
        let mut sections = HashSet::new();
        let unfinished = self.tasks().filter(|task| !task.state.is_finished() && self.is_wanted(task));
        unfinished.filter(move |task| task.step_of.is_none_or(|heading| sections.insert(heading)))
    }

    pub fn counts(&self) -> Counts {
        Counts::of(self.tasks())
    }

    pub fn is_ready(&self, task: &Task) -> bool {
        let work = self.plan.work(task);
        self.is_wanted(task)
            && !task.state.is_worked()
            && !task.is_persons
            && self.first.as_ref().is_none_or(|first| *first == task.id)
            && !self.taken.contains_key(&task.id)
            && work.lead().line == task.line
            && work.blocked_box().is_none()
            && self.plan.wholes(task).all(|whole| whole.state != State::Blocked)
            && self.awaited(task).next().is_none()
            && self.unknown_links(task).next().is_none()
    }

    /// Whether it has to be finished for the plan to be.
    pub fn is_wanted(&self, task: &Task) -> bool {
        !task.is_optional || self.takes_optional
    }

    pub fn next(&self) -> Option<&Task> {
        self.tasks().fold(None, |best: Option<&Task>, task| {
            let is_better = best.is_none_or(|best| self.rank(task) < self.rank(best));
            if is_better && self.is_ready(task) { Some(task) } else { best }
        })
    }

    /// Whether the task is ready, and is only a name for the subtasks that its author gave it. An agent's subtasks may
    /// cover just a part of the work.
    pub fn is_bare_parent(&self, task: &Task) -> bool {
        let subtasks = || self.plan.work(task).subtasks();
        !task.state.is_worked()
            && task.step_of.is_none()
            && subtasks().any(|subtask| subtask.state.is_closed())
            && subtasks().all(|subtask| subtask.added_during.is_none())
            && self.is_ready(task)
            && self.plan.lines_of_its_own(task) == 1
            && (task.layout.own_end < task.layout.block.end || self.plan.text_below(task).trim().is_empty())
    }

    /// The most urgent first.
    pub fn ready(&self) -> Vec<&Task> {
        let mut ready: Vec<&Task> = self.tasks().filter(|task| self.is_ready(task)).collect();
        ready.sort_by_cached_key(|task| self.rank(task));
        ready
    }

    /// In progress first, then the owner's before those that agents added, then by priority, then by file order. A
    /// summary box has the place of its phase.
    fn rank(&self, task: &Task) -> impl Ord + use<> {
        let line = task.summarises.map_or(task.line, |heading| self.plan.outline.headings[heading].line);
        (task.state != State::InProgress, self.is_extra(task), task.priority, line)
    }

    /// An agent added it, and not as a part of one of the owner's tasks that it was working on.
    fn is_extra(&self, task: &Task) -> bool {
        let is_added_beside = |task: &Task| {
            task.added_during
                .as_ref()
                .is_some_and(|during| self.plan.ancestors(task).all(|parent| parent.id != *during))
        };
        is_added_beside(task) || (task.added_during.is_some() && self.plan.ancestors(task).any(is_added_beside))
    }

    /// Fails rather than answer for a file whose tasks cannot all be seen.
    pub fn standing(&self) -> Result<Standing> {
        if self.next().is_some() {
            return Ok(Standing::Ready);
        }
        self.plan.require_all_visible()?;
        Ok(match self.counts() {
            Counts { total: 0, .. } if self.archived.is_empty() && !self.may_be_empty => Standing::Empty,
            _ if self.tasks().all(|task| task.state.is_finished() || !self.is_wanted(task)) => Standing::Finished,
            // What a run has in hand waits for nobody.
            _ if self.tasks().any(|task| task.state == State::InProgress && self.taken.contains_key(&task.id)) => {
                Standing::Ready
            }
            _ => Standing::Blocked,
        })
    }

    /// Fails if an unfinished task would be closed without the check that someone meant it to have.
    pub fn require_checks_read(&self) -> Result<()> {
        let is_for_unfinished = |line: usize| {
            let above = self.plan.tasks.partition_point(|task| task.line < line).checked_sub(1);
            above.is_some_and(|index| self.in_scope[index] && !self.plan.tasks[index].state.is_finished())
        };
        let mistyped =
            self.plan.unread.iter().find(|(line, why)| *why == Unread::MistypedCheck && is_for_unfinished(*line));
        mistyped.map_or(Ok(()), |(line, why)| {
            Err(Error::at_line(*line, format!("this would not be run: {why}"))
                .hint("mend it, or reword it if it is no check"))
        })
    }

    /// Why an unfinished task cannot be started.
    pub fn obstacle(&self, task: &Task) -> Option<String> {
        if task.state.is_finished() {
            None
        } else if task.state == State::Review {
            Some(self.plan.why_in_review(task))
        } else if task.state == State::Blocked {
            Some(self.plan.why_blocked(task))
        } else if let Some(why) = self.taken.get(&task.id) {
            Some(why.clone())
        } else if !self.is_wanted(task) {
            Some(format!("it is optional; `ctx run --task {}` does it", task.id))
        } else if let Some(lead) = Some(self.plan.work(task).lead()).filter(|lead| lead.line != task.line) {
            Some(format!("it is a step, done together with {}", lead.id))
        } else if let Some(step) = self.plan.work(task).blocked_box() {
            Some(format!("its step {} is blocked", step.id))
        } else if let Some(parent) = self.plan.wholes(task).find(|parent| parent.state == State::Blocked) {
            Some(format!("its parent {} is blocked", parent.id))
        } else if let Some(id) = self.unknown_links(task).next() {
            Some(format!("#after:{id} names no task"))
        } else if task.is_persons {
            let awaited = some_of(self.work_to_look_at(task).map(|task| &task.id), 5);
            Some(if awaited.is_empty() {
                FOR_A_PERSON.into()
            } else {
                format!("waits for {awaited}, and then for you")
            })
        } else {
            let awaited = some_of(self.awaited(task).map(|task| &task.id), 5);
            (!awaited.is_empty()).then(|| format!("waits for {awaited}"))
        }
    }

    /// Whether it is blocked, or is a person's box whose turn has come.
    pub fn needs_owner(&self, task: &Task) -> bool {
        let is_open = !task.state.is_worked() && self.is_wanted(task);
        task.state == State::Blocked || (task.is_persons && is_open && self.work_to_look_at(task).next().is_none())
    }

    /// For a person's box: what is unfinished above it in its section, and what it is linked to.
    fn work_to_look_at<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let outline = &self.plan.outline;
        let sections =
            outline.ancestry(task.heading).map(|heading| outline.section(heading, &self.plan.text).start);
        let above = |start: usize| self.plan.tasks_in(start..task.layout.block.start);
        let has_work = |tasks: &&[Task]| tasks.iter().any(|other| !other.is_persons);
        let above = sections.chain([0]).map(above).find(has_work).unwrap_or_default();
        let above = above.iter().filter(|other| !other.state.is_worked() && self.is_wanted(other));
        above.chain(self.awaited(task)).filter(|other| !other.is_persons)
    }

    /// Unknown ids and cycles, each with its line. Waiting alone can never resolve these.
    pub fn broken_links(&self) -> Vec<(usize, String)> {
        if self.index_of.is_empty() {
            return Vec::new();
        }
        let mut broken = Vec::new();
        for task in self.tasks().filter(|task| !task.state.is_finished()) {
            let unknown = task.after.iter().filter(|id| !self.is_known(id));
            broken.extend(unknown.map(|id| (task.line, format!("#after:{id} names no task"))));
        }
        broken.extend(self.cycles());
        broken.sort();
        broken
    }

    /// Depth-first, without recursion: a chain may be as long as the file.
    fn cycles(&self) -> Vec<(usize, String)> {
        let mut cycles = Vec::new();
        let mut on_path: HashMap<usize, bool> = HashMap::new();
        for root in self.tasks().filter(|task| !task.state.is_finished() && !task.after.is_empty()) {
            let mut path: Vec<(&Task, Vec<&Task>)> = Vec::new();
            let mut entering = Some(root);
            loop {
                match entering.map(|task| (task, on_path.get(&task.line))) {
                    Some((task, None)) => {
                        on_path.insert(task.line, true);
                        path.push((task, self.awaited(task).collect()));
                    }
                    Some((task, Some(true))) if cycles.len() < 20 => {
                        let members =
                            path.iter().map(|(task, _)| *task).skip_while(|other| other.line != task.line);
                        let ids = some_of(members.map(|task| &task.id), 12);
                        cycles.push((task.line, format!("these tasks wait for each other in a cycle: {ids}")));
                    }
                    _ => {}
                }
                let Some((task, awaited)) = path.last_mut() else { break };
                entering = awaited.pop();
                if entering.is_none() {
                    on_path.insert(task.line, false);
                    path.pop();
                }
            }
        }
        cycles
    }

    /// A task's own `#after:` ids and its parents', since a subtask is part of its parent's work.
    fn links<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a String> {
        let work = self.plan.work(task);
        let own = work.boxes().flat_map(|step| &step.after);
        let own = own.filter(move |id| task.step_of.is_none() || work.boxes().all(|step| step.id != **id));
        own.chain(self.plan.wholes(task).flat_map(move |parent| {
            let is_sibling = move |id: &&String| self.plan.parts(parent).iter().any(|other| other.id == **id);
            parent.after.iter().filter(move |id| !is_sibling(id))
        }))
    }

    fn awaited<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let work = self.plan.work(task);
        let linked = self.links(task).filter_map(|id| self.index_of.get(id)).map(|&index| &self.plan.tasks[index]);
        let judged = work.judged_range().into_iter().flat_map(|range| self.plan.tasks_in(range));
        let judged = judged.filter(|other| {
            !other.state.is_worked()
                && !other.is_optional
                && !other.is_persons
                && self.plan.work(other).judged_range().is_none()
        });
        linked.chain(work.subtasks()).chain(judged).filter(|task| !task.state.is_worked())
    }

    fn unknown_links<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a String> {
        self.links(task).filter(|id| !self.is_known(id))
    }

    fn is_known(&self, id: &str) -> bool {
        self.index_of.contains_key(id) || self.archived.contains(id)
    }
}
