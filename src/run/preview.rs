//! What a run would do, for `--dry-run`.

use super::checkout::{ProtectedPaths, Scanner};
use super::policy::{Assignment, TaskRun};
use super::preflight::{describe, remarks, require_branch, require_commands, require_tasks};
use super::rivals;
use super::verify::TestSide;
use super::worker::prompt;
use crate::document::queue::Queue;
use crate::document::task::State as TaskState;
use crate::document::waves;
use crate::error::Result;
use crate::git::Git;
use crate::journal::{Event, Start, TaskId};
use crate::project::Project;
use crate::settings::Settings;
use crate::text::some_paths;

pub struct Preview {
    pub start: Start,
    pub remarks: Vec<Event>,
    /// The ids of the tasks that would be done together, in order, if all went well.
    pub waves: Vec<Vec<String>>,
    pub test_side: Vec<String>,
    pub prompt: Option<String>,
}

/// Executes nothing and writes nothing.
pub fn preview(settings: &Settings) -> Result<Preview> {
    let git = Git::open(&settings.store.root)?;
    require_commands(settings)?;
    settings.branch.as_ref().map_or(Ok(()), |name| require_branch(settings, name, &git))?;
    let mut project = Project::open(settings.store.clone(), false)?;
    project.runs = project.runs.on_branch(settings.branch.as_deref().unwrap_or_default());
    let mut queue = require_tasks(settings, &project.view()?.store)?;
    queue.leave_to_others(rivals::look(settings, &queue)?);
    let protected = ProtectedPaths::of(settings, &git)?;
    let mut remarks = remarks(settings, &queue, &protected);
    let mut files = Scanner::new(settings, git)?;
    let snapshot = files.scan()?;
    let foreign = some_paths(snapshot.paths().filter(|path| files.is_foreign(path)), 12);
    let obstacles = [
        settings.require_agent().err().map(|error| error.message),
        (!foreign.is_empty() && !settings.commit_dirty && settings.branch.is_none())
            .then(|| format!("a run would refuse these uncommitted changes: {foreign}")),
    ];
    remarks.extend(obstacles.into_iter().flatten().map(|message| Event::Warning { message }));

    let first =
        if settings.goal.is_some() { Some(TaskId::Until) } else { queue.next().map(|task| task.id.clone().into()) };
    let assignment =
        first.map(|id| Assignment { task: TaskRun { id, ..TaskRun::default() }, ..Assignment::default() });
    let render = |assignment| prompt::render(settings, &settings.read_prompt()?, &protected, &queue, &assignment);
    let prompt = assignment.map(render).transpose()?;
    let gates = queue.plan.outline.headings.iter().filter_map(|heading| heading.gate.as_ref());
    let checks = queue.tasks().filter_map(|task| task.check.as_ref()).chain(gates);
    let commands: Vec<&str> =
        settings.gate.iter().chain(&settings.until).chain(checks).map(String::as_str).collect();
    Ok(Preview {
        test_side: TestSide::new(settings, &files.git, &files.git.head_tree()?, &commands, "")?.list(&files)?,
        start: describe(settings, &queue, &protected, &files.git),
        remarks,
        waves: waves(settings, &queue)?,
        prompt,
    })
}

/// Only the first hundred tasks are listed.
fn waves(settings: &Settings, queue: &Queue) -> Result<Vec<Vec<String>>> {
    let taken = rivals::look(settings, queue)?;
    let mut queue = queue.clone();
    let mut waves: Vec<Vec<String>> = Vec::new();
    while waves.iter().map(Vec::len).sum::<usize>() < 100
        && settings.goal.is_none()
        && let wave @ [_, ..] = &waves::startable(&queue, &[], settings.jobs.unwrap_or(1) as usize)[..]
    {
        waves.push(wave.iter().map(|task| task.id.clone()).collect());
        let mut edit = queue.plan.edit();
        for step in wave.iter().flat_map(|task| queue.plan.work(task).boxes()) {
            edit.state(step, TaskState::Done);
        }
        queue = settings.store.queue_for_run(queue.plan.with_text(edit.apply())?, &Default::default())?;
        queue.leave_to_others(taken.clone());
    }
    Ok(waves)
}
