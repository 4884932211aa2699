//! `ctx plan`

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::context::{Context, PlanArg, text_from};
use super::find_task::find;
use super::run_args::AgentArgs;
use super::{add, out, run_view};
use crate::document::entry::EntryKind;
use crate::document::entry_edit::NewEntry;
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::journal::spend::dollars;
use crate::planner::{Draft, Planner, Reply};
use crate::process::{interrupt, shell};
use crate::project::{About, Project};
use crate::recall::packet::Subject;
use crate::run::outsider;
use crate::sandbox;
use crate::settings::Settings;
use crate::settings::commands::{self, Place};
use crate::store::update::{Secrets, Update};
use crate::store::{Applied, Store, Transaction};
use crate::text::{count, excerpt, shell_word, without_tags};

const TRIAL_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Have a read-only agent draft tasks, each with a check
///
/// On a terminal the agent first asks its open questions. The draft is shown before it is written.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  ctx plan \"Add CSV export\"\n  ctx plan --split auth")]
pub struct Plan {
    /// What the milestone should achieve
    #[arg(required_unless_present_any = ["file", "split"], conflicts_with_all = ["file", "split"])]
    goal: Option<String>,
    /// Read the goal from a specification
    #[arg(short, long, value_name = "SPEC", conflicts_with = "split")]
    file: Option<PathBuf>,
    /// Turn this task into subtasks
    #[arg(long, value_name = "TASK")]
    split: Option<String>,
    /// The heading to put the tasks under [default: the agent's choice]
    #[arg(long, value_name = "HEADING", conflicts_with = "split")]
    milestone: Option<String>,
    /// Write the draft without asking
    #[arg(short, long)]
    yes: bool,
    /// Run the agent outside the sandbox
    #[arg(long)]
    no_sandbox: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    agent: AgentArgs,
}

impl Plan {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut settings = self.agent.settings(context.view(&self.plan)?, context)?;
        settings.require_agent()?;
        let usual = commands::suggest(&settings.store.root, Place::Workspace);
        settings.usual_setup = usual.setup;
        if !settings.wants_no_gate {
            settings.store.config.gate = settings.gate.clone().or(usual.test);
        }
        if self.no_sandbox {
            settings.store.config.drop_sandbox();
        }
        sandbox::use_if_possible(&mut settings);
        sandbox::require_if_on(&settings)?;
        let store = &settings.store;
        let queue = self.split.as_ref().map(|_| store.queue(None)).transpose()?;
        let parent =
            queue.as_ref().zip(self.split.as_ref()).map(|(queue, query)| find(store, queue, query)).transpose()?;
        let goal =
            if parent.is_some() { String::new() } else { text_from(self.goal.as_slice(), self.file.as_deref())? };
        let subject = queue
            .as_ref()
            .zip(parent.as_ref())
            .map_or(Subject::Words(&goal), |(queue, task)| Subject::Task(queue, task));
        let mut planner = Planner { settings: &settings, subject, usage: Default::default() };
        let has_terminal = std::io::stdin().is_terminal();

        interrupt::listen()?;
        let mut answers = (!has_terminal).then(Vec::new);
        let mut draft = loop {
            out::diagnostic(out::FAINT, "the agent is reading the project…", "");
            match planner.ask(answers.as_deref(), out::warning)? {
                Reply::Questions(questions) => {
                    answers = Some(interview(&context.project(&self.plan)?, context, &questions)?)
                }
                Reply::Draft(draft) => break draft,
            }
        };
        let named = [
            self.milestone,
            Some(draft.milestone.clone()),
            Some(excerpt(goal.trim_start_matches(['#', ' ']).lines().next().unwrap_or("Plan"), 60)),
        ];
        draft.milestone = named.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("Plan".into());
        draft.validate()?;
        show(&draft, parent.as_ref().map_or(&draft.milestone, |parent| &parent.title));
        for task in &draft.tasks {
            if let Some(problem) = task.check.as_ref().and_then(|check| shell::problem(check, &store.root)) {
                out::warning(format!("the check of \"{}\" cannot run yet: {problem}", excerpt(&task.text, 80)));
            }
        }
        out::line(format!("\ncost {}", planner.usage.cost_usd.map_or("unknown".into(), dollars)));
        if !self.yes && !has_terminal {
            return Err(Error::refused("nothing was written, since there is no terminal to confirm on")
                .hint("pass --yes to write a draft unseen"));
        }
        if !self.yes
            && !["y", "yes"].contains(
                &&*read_reply("`ctx run` will execute these checks. Write the tasks? [y/N] ")?.to_lowercase(),
            )
        {
            return Err(Error::refused("nothing was written"));
        }
        let about = parent.as_ref().map_or(About::Addition, |parent| About::Task(&parent.id));
        let write = |transaction: &mut Transaction| draft.write(transaction, parent.as_ref(), context.origin());
        let written = add::told(context.project(&self.plan)?.change(about, write)?);
        if let Err(error) = try_checks(&settings, context.with(&self.plan).open()?, &draft, &written) {
            out::warning(format!("the checks were not tried: {}", error.message));
        }
        out::line(format!(
            "wrote {} to {}; `ctx run` starts on them",
            count(written.len(), "task"),
            store.name(&store.plan)
        ));
        Ok(Exit::Success)
    }
}

/// The owner has accepted them, so they may be run. Each ought to fail.
fn try_checks(settings: &Settings, checkout: Store, draft: &Draft, written: &[Applied]) -> Result<()> {
    let tasks = draft.tasks.iter().zip(written);
    let checks: Vec<[&str; 3]> = tasks
        .filter_map(|(task, added)| Some([&*added.id, task.text.lines().next()?, task.check.as_deref()?]))
        .collect();
    if checks.is_empty() {
        return Ok(());
    }
    let git = Git::open(&checkout.root)?;
    let mut store = checkout;
    store.config = settings.store.config.clone();
    store.config.branch = None;
    store.config.timeout.get_or_insert(TRIAL_TIMEOUT);
    let plan_flag = store.plan_flag();
    let settings = Settings { usual_setup: settings.usual_setup.clone(), ..Settings::without_agent(store) };
    out::diagnostic(out::FAINT, "trying the checks in a fresh checkout…", "");
    for ([id, title, _], check) in
        checks.iter().zip(outsider::try_checks(settings, &git, &checks, &mut run_view::Notes)?)
    {
        let problem = match check.failure() {
            None => "passes already, so it cannot show that the task is done".into(),
            Some(failure) if check.could_not_run => format!("cannot run yet ({})", failure.with_last_words()),
            Some(_) => continue,
        };
        let edit = format!("ctx task edit {} --check \"…\"{plan_flag}", shell_word(id));
        out::warning(without_tags(&format!(
            "the check of \"{}\" {problem}; to change it: {edit}",
            excerpt(title, 80)
        )));
    }
    Ok(())
}

/// One question at a time. Each answer is a decision at once, so none is lost if the rest is abandoned.
fn interview(project: &Project, context: &Context, questions: &[String]) -> Result<Vec<String>> {
    let mut answers = Vec::new();
    for (index, question) in questions.iter().enumerate() {
        out::diagnostic(out::STRONG, &format!("\nQuestion {} of {}: ", index + 1, questions.len()), question);
        let answer = read_reply("Your answer (empty leaves it to the agent): ")?;
        if !answer.is_empty() {
            let decision = NewEntry {
                text: format!("{question} {answer}"),
                context: Some("The owner's answer to a question while planning".into()),
                ..NewEntry::default()
            };
            add::apply(context, project, &Update::AddEntry(EntryKind::Decision, decision), Secrets::Refuse)?;
            answers.push(format!("{question} {answer}"));
        }
    }
    Ok(answers)
}

fn read_reply(prompt: &str) -> Result<String> {
    _ = write!(std::io::stderr(), "{prompt}");
    // On another thread, since Ctrl-C is being listened for and would not end a blocked read.
    let (sender, replies) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        sender.send(std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default())
    });
    while interrupt::first().is_none() {
        if let Ok(reply) = replies.recv_timeout(std::time::Duration::from_millis(50)) {
            return Ok(reply.trim().to_owned());
        }
    }
    Err(Error::refused("interrupted; no task was written"))
}

fn show(draft: &Draft, heading: &str) {
    out::labelled(out::STRONG, heading, "");
    for (index, task) in draft.tasks.iter().enumerate() {
        let number_of = |id: &String| {
            draft.tasks[..index]
                .iter()
                .position(|other| other.id.as_ref() == Some(id))
                .map(|at| (at + 1).to_string())
        };
        let after: Vec<String> = task.after.iter().filter_map(number_of).collect();
        out::line(format!("{:>3}. {}", index + 1, task.text.trim().replace('\n', "\n     ")));
        out::lines((!after.is_empty()).then(|| format!("     after: {}", after.join(", "))));
        out::labelled(out::NOTE, "     check: ", task.check.as_deref().unwrap_or("(none)"));
    }
}
