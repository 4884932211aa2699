//! Running one agent, in any role.

use std::time::{Duration, Instant};

use super::checkout::{AgentTrace, path_with_marking_git};
use super::context::Context;
use super::env;
use super::policy::Assignment;
use crate::agent::event::Usage;
use crate::agent::outcome::{AgentOutcome, SessionEvent};
use crate::agent::session::Session;
use crate::error::Result;
use crate::git::Git;
use crate::journal::{Event, Phase, Role};
use crate::process::Flow;
use crate::protocol::Item;
use crate::store::file;
use crate::text::{excerpt, printable};
use crate::{clock, secret};

/// A flood of actions must not flood the journal.
const ACTION_INTERVAL: Duration = Duration::from_millis(500);

/// `on_item` gets each tag and signal. What the agent spends comes off the assignment's budget.
pub fn run_agent(
    context: &Context,
    git: &Git,
    assignment: &mut Assignment,
    (role, prompt): (Role, &str),
    on_item: &mut dyn FnMut(Item),
) -> Result<AgentOutcome> {
    let Context { settings, events, .. } = context;
    let choice = match role {
        Role::Worker | Role::Tester => settings.worker(&assignment.agent).clone(),
        Role::Judge => settings.judge_of(&assignment.agent),
    };
    let (prefix, phase, mut request) = match role {
        Role::Worker => ("", Phase::Agent, settings.request(&choice, &git.dirs)),
        Role::Tester => ("tester-", Phase::Agent, settings.request(&choice, &git.dirs)),
        Role::Judge => ("judge-", Phase::Judge, settings.read_only_request(&choice)),
    };
    let agent = &choice.agent;
    let path =
        |name: &str| file::unused(&context.run.iteration_file(context.iteration, &format!("{prefix}{name}")));
    let prompt_path = path("prompt.md");
    let transcript = path("transcript.log");
    file::append(&prompt_path, prompt)?;

    request.max_cost = assignment.budget.cost;
    let mut job = context.job("", Some(&assignment.task));
    job.environment.extend(env::of_role(role));
    if settings.confinement.is_none() && role != Role::Tester {
        job.environment.extend(AgentTrace::of(context.run).variables());
    }
    if agent.tool().is_some_and(|tool| tool.name == crate::agent::HIDES_VARIABLES) && settings.work_trees.is_none()
    {
        job.environment.extend(path_with_marking_git(context.run)?);
    }
    job.sandbox.iter_mut().for_each(|sandbox| crate::sandbox::admit_agent(sandbox, context.settings, agent, role));
    job.stdin = Some(prompt_path);
    job.idle_timeout = Some(settings.idle_timeout());
    let max_tokens = assignment.budget.tokens;
    let session = Session {
        agent,
        request,
        job,
        transcript: &transcript,
        max_tokens,
        limit_patterns: &settings.limit_patterns,
    };

    events.phase(phase, None)?;
    let (mut action, mut recorded_at): (Option<(String, Usage)>, Option<Instant>) = (None, None);
    let outcome = session.run(&mut |event| {
        match event {
            SessionEvent::Started(roots) => events.emit(Event::Process(roots)),
            SessionEvent::Said(item) => on_item(item),
            SessionEvent::Text(bytes) => events.text(bytes),
            SessionEvent::Action(text, usage) => action = Some((secret::redact(text), usage)),
            SessionEvent::Tick => {
                if let Some((action, usage)) =
                    action.take_if(|_| recorded_at.is_none_or(|at| at.elapsed() >= ACTION_INTERVAL))
                {
                    recorded_at = Some(Instant::now());
                    events.emit(Event::Activity { action, usage });
                }
                return events.flow();
            }
        }
        Flow::Continue
    })?;
    events.text(b"\n");
    let AgentOutcome { ending, usage, .. } = outcome;
    assignment.budget.spend(usage);
    let duration_ms = clock::millis(outcome.duration);
    events.emit(Event::AgentEnded {
        role,
        ending,
        usage,
        duration_ms,
        denials: outcome.denials.iter().map(|call| secret::redact(call)).collect(),
        last_words: last_words(&outcome),
    });
    Ok(outcome)
}

fn last_words(outcome: &AgentOutcome) -> String {
    let lines =
        outcome.said.lines().rev().filter(|line| !line.trim().is_empty() && !line.contains("context-update"));
    let words = lines.take(3).fold(String::new(), |later, line| format!("{} {later}", excerpt(line, 300)));
    secret::redact(words.trim())
}

/// The end of what it said, without its tags and signals.
pub fn closing_text(outcome: &AgentOutcome) -> String {
    const LONGEST: usize = 1500;
    let is_prose =
        |line: &&str| !line.trim().is_empty() && !line.contains("context-update") && !line.contains("SYSTEM_");
    let text = secret::redact(&printable(&outcome.said).lines().filter(is_prose).collect::<Vec<_>>().join("\n"))
        .to_string();
    text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST))..].to_owned()
}
