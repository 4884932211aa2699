//! `ctx plan`: a read-only agent drafts tasks. Nothing is written until the caller accepts the draft.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::agent::event::Usage;
use crate::agent::session::Session;
use crate::clock::Time;
use crate::document::lines::{Lines, fence, list_item};
use crate::document::plan::Plan;
use crate::document::plan_edit::NewTask;
use crate::document::task::{CheckLine, Priority, Task, read_check};
use crate::error::{During, Error, Kind, Result};
use crate::git::Git;
use crate::git::undo::{Before, Undone};
use crate::journal::Role;
use crate::process::sandbox::Access;
use crate::process::{Flow, interrupt};
use crate::recall::packet::{Material, Subject};
use crate::run::{ReadingCopy, TestSide, env};
use crate::settings::Settings;
use crate::store::update::{Change, Origin, Secrets, Update};
use crate::store::{Applied, Transaction, file};
use crate::text::{code_span, excerpt, some_paths, strip_prefix_ignoring_case};
use crate::{sandbox, template};

pub enum Reply {
    Questions(Vec<String>),
    Draft(Draft),
}

pub struct Draft {
    pub milestone: String,
    /// Each has an id for the links within the draft.
    pub tasks: Vec<NewTask>,
    /// The ids that the planner chose itself. They are written, where they are free.
    named: HashSet<String>,
}

pub struct Planner<'a> {
    pub settings: &'a Settings,
    pub subject: Subject<'a>,
    pub usage: Usage,
}

impl Planner<'_> {
    /// `answers` is `None` while the agent may still ask.
    pub fn ask(&mut self, answers: Option<&[String]>, warn: impl Fn(String)) -> Result<Reply> {
        let settings = self.settings;
        let (packet, _) = Material::gather(&settings.store, settings.global.as_ref(), &self.subject)?
            .markdown(settings.token_budget);
        let values = json!({
            "packet": packet,
            "splitting": matches!(self.subject, Subject::Task(..)),
            "may_ask": answers.is_none(),
            "answers": answers,
            "gate": settings.gate.as_deref().map(code_span),
            "tests": some_paths(self.some_tests(), 6),
        });
        let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        let prompt = scratch.path().join("prompt.md");
        let transcript = scratch.path().join("transcript.log");
        file::append(&prompt, &template::render("run/planner.md", values)?)?;

        let copy = Git::open(&settings.store.root).ok().map(|git| ReadingCopy::of(settings, &git)).transpose()?;
        let settings = copy.as_ref().map_or(settings, |copy| &copy.settings);
        let agent = &settings.own.agent;
        let mut job = env::in_project(&settings.store, "plan", "");
        job.sandbox = match &copy {
            Some(_) => settings.confinement.clone(),
            None => sandbox::of_checkout(&settings.store, Access::Read)?,
        };
        job.sandbox.iter_mut().for_each(|inside| sandbox::admit_agent(inside, settings, agent, Role::Judge));
        job.environment.extend(env::of_planner());
        job.stdin = Some(prompt);
        job.idle_timeout = Some(settings.idle_timeout());
        let request = settings.read_only_request(&settings.own);
        let session = Session {
            agent,
            request,
            job,
            transcript: &transcript,
            max_tokens: settings.max_tokens,
            limit_patterns: &settings.limit_patterns,
        };
        let before = copy.as_ref().map(|copy| Before::take(&copy.git, &|_| false)).transpose()?;
        let outcome = session.run(&mut |_| Flow::Continue)?;
        let name = format!("refs/ctx/planner/{}", Time::now().stamp());
        if let Some((copy, before)) = copy.as_ref().zip(before)
            && let Some(Undone { paths, reference }) = before.restore(&copy.git, &|_| false, &name)?
        {
            warn(format!(
                "the planner is to read only, so its changes to {} are not in your files; they are saved on {reference}",
                some_paths(&paths, 12)
            ));
        }
        self.usage = self.usage.plus(outcome.usage);
        if let Some(unavailable) = outcome.unavailable {
            return Err(Error::new(Kind::AgentUnavailable, unavailable.message));
        }
        if let Some(abnormal_exit) =
            outcome.abnormal_exit.or(interrupt::first().map(|_| "it was interrupted".into()))
        {
            return Err(Error::environment(format!("there is no plan: {abnormal_exit}")));
        }
        let questions = questions(&outcome.said);
        if answers.is_none() && !questions.is_empty() {
            return Ok(Reply::Questions(questions));
        }
        let unreadable = || {
            Error::environment(format!(
                "the agent's reply holds no tasks. It said: {}",
                excerpt(&outcome.said, 1000)
            ))
        };
        let mut draft = read_draft(&outcome.said).ok_or_else(unreadable)?;
        if let (Subject::Words(request), Some(first)) = (&self.subject, draft.tasks.first_mut()) {
            let answers = answers.into_iter().flatten().map(|answer| format!("\n\n{answer}"));
            first.request = Some(std::iter::once((*request).to_owned()).chain(answers).collect());
        }
        Ok(Reply::Draft(draft))
    }

    /// They show where tests go, and how they are named.
    fn some_tests(&self) -> Vec<PathBuf> {
        let Ok(git) = Git::open(&self.settings.store.root) else { return Vec::new() };
        let side = git.head_tree().and_then(|tree| TestSide::new(self.settings, &git, &tree, &[], ""));
        let Ok(side) = side else { return Vec::new() };
        let mut tests = git.files().unwrap_or_default();
        tests.retain(|path| side.is_test(path));
        tests.sort_by_key(|path| path.components().count());
        tests
    }
}

fn questions(said: &str) -> Vec<String> {
    let question = |line: &str| {
        let rest =
            strip_prefix_ignoring_case(list_item(line).unwrap_or(line).trim_start_matches('*'), "QUESTION:")?;
        Some(excerpt(rest.trim_start_matches('*'), 1000)).filter(|question| !question.is_empty())
    };
    said.lines().filter_map(|line| question(line.trim())).take(5).collect()
}

/// Not a bare number, and none of the example's.
fn is_readable(id: &str) -> bool {
    let is_plain = id.len() <= 40 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_plain && id.chars().filter(char::is_ascii_alphabetic).count() > 1 && !["first", "second"].contains(&id)
}

/// Models put the plan in a code block as often as not.
fn read_draft(said: &str) -> Option<Draft> {
    let unfenced: Vec<&str> = said.lines().filter(|line| fence(line).is_none()).collect();
    let plan = Plan::parse(unfenced.join("\n")).ok()?;
    let is_example = |task: &&Task| task.title == "TITLE" || task.title.is_empty();
    let task = |task: &Task| {
        let details = Lines::new(plan.own_text(task)).skip(1).filter_map(|line| detail(line.body));
        NewTask {
            text: std::iter::once(task.title.clone()).chain(details).collect::<Vec<_>>().join("\n"),
            priority: Some(task.priority).filter(|priority| *priority != Priority::Medium),
            id: Some(task.id.clone()),
            after: task.after.clone(),
            parent: task.parent.map(|index| plan.tasks[index].id.clone()),
            check: task.check.as_ref().map(|check| check.replace('\n', " ")),
            ..NewTask::default()
        }
    };
    let first = plan.tasks.iter().find(|task| !is_example(task))?;
    Some(Draft {
        milestone: plan.section(first).to_owned(),
        named: plan
            .tasks
            .iter()
            .filter_map(|task| plan.tag(task, "id"))
            .filter(|id| is_readable(id))
            .map(str::to_owned)
            .collect(),
        tasks: plan.tasks.iter().filter(|task| !is_example(task)).map(task).collect(),
    })
}

/// `None` for a check. One that is not a command in backticks still tells the agent something.
fn detail(line: &str) -> Option<String> {
    match read_check(line) {
        None => Some(line.to_owned()),
        Some(CheckLine::Command(_)) => None,
        Some(_) => line
            .split_once([':', '：'])
            .map(|(_, words)| format!("To try it: {}", words.trim_start_matches('*').trim())),
    }
}

impl Draft {
    pub fn validate(&self) -> Result<()> {
        self.tasks
            .iter()
            .try_for_each(|task| Update::AddTask(NewTask { id: None, ..task.clone() }).validate(Secrets::Refuse))
    }

    /// All or nothing. With `parent`, the tasks become its subtasks, and it is unblocked.
    pub fn write(
        &self,
        transaction: &mut Transaction,
        parent: Option<&Task>,
        origin: Origin,
    ) -> Result<Vec<Applied>> {
        let store = transaction.store;
        let mut written: HashMap<&str, String> = HashMap::new();
        let mut applied = Vec::new();
        let plan = store.parse_plan(transaction.read(&store.plan)?.unwrap_or_default().to_string())?;
        let mut taken: HashSet<String> =
            plan.into_tasks().into_iter().chain(store.archived_tasks()?).map(|task| task.id).collect();
        for task in &self.tasks {
            // Only links to earlier tasks are kept, so the draft cannot hold a cycle.
            let link = |id: &String| written.get(id.as_str()).cloned();
            let under = task.parent.as_ref().and_then(link).or(parent.map(|parent| parent.id.clone()));
            let after = task.after.iter().filter(|id| task.parent.as_ref() != Some(id)).filter_map(link).collect();
            let new = NewTask {
                id: task.id.clone().filter(|id| self.named.contains(id) && taken.insert(id.clone())),
                after,
                section: under.is_none().then(|| self.milestone.clone()),
                parent: under,
                ..task.clone()
            };
            let added = transaction.apply(&Update::AddTask(new), origin)?;
            written.extend(task.id.as_deref().map(|id| (id, added.id.clone())));
            applied.push(added);
        }
        if let Some(parent) = parent {
            transaction.apply(&Update::Task { query: parent.id.clone(), change: Change::Reopen }, origin)?;
        }
        Ok(applied)
    }
}
