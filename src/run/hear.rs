//! Running one agent, and taking in what it says.

use std::time::{Duration, Instant};

use super::Runner;
use super::ledger::refused_claim;
use crate::agent::event::Usage;
use crate::agent::session::{Heard, Outcome, Session};
use crate::clock;
use crate::document::query::{self, Found, Rules};
use crate::error::{Error, Result};
use crate::journal::{Event, Phase, Role};
use crate::process::Flow;
use crate::protocol::{Item, Signal, Tag};
use crate::store::file;
use crate::store::update::{Change, Origin, Secrets, Update};
use crate::text::comparable;

/// The most tags that one iteration may apply, and the most warnings that it may cause.
const MOST_TAGS: usize = 500;
const MOST_WARNINGS: usize = 20;

/// What the agent said about its task.
#[derive(Default)]
pub struct Words {
    pub claimed: bool,
    pub blocked: Option<String>,
    tags: usize,
    warnings: usize,
}

impl Runner<'_> {
    pub(super) fn run_agent(&mut self, role: Role, prompt: &str) -> Result<(Outcome, Words)> {
        let settings = self.settings;
        let state = &self.log.state;
        let is_worker = role == Role::Worker;
        let prefix = if is_worker { "" } else { "judge-" };
        let path = |name: &str| {
            file::unused(&self.log.run.iteration_file(state.last_iteration, &format!("{prefix}{name}")))
        };
        let prompt_path = path("prompt.md");
        let transcript = path("transcript.log");
        file::append(&prompt_path, prompt)?;

        let mut request =
            if is_worker { settings.request(&self.workspace.git.dirs) } else { settings.read_only_request() };
        request.max_cost = state.limits.max_cost.map(|most| most - state.usage.cost_usd.unwrap_or(0.0));
        let mut job = self.job("");
        job.environment.push(("CTX_ROLE".into(), crate::journal::name_of(&role)));
        job.stdin = Some(prompt_path);
        job.idle_timeout = Some(settings.idle_timeout());
        let agent = if is_worker { &settings.agent } else { &settings.judge_agent };
        let max_tokens = state.limits.max_tokens.map(|most| most.saturating_sub(state.usage.tokens.unwrap_or(0)));
        let session = Session {
            agent,
            request,
            job,
            transcript: &transcript,
            max_tokens,
            limit_patterns: &settings.limit_patterns,
        };

        self.log.phase(if is_worker { Phase::Agent } else { Phase::Judge });
        self.workspace.forget();
        let mut words = Words::default();
        // A flood of actions must not flood the journal, yet the last one has to show.
        let (mut action, mut recorded_at): (Option<(String, Usage)>, Option<Instant>) = (None, None);
        let outcome = session.run(&mut |heard| {
            match heard {
                Heard::Started(process) => self.log.emit(Event::Process(process)),
                Heard::Said(item) if is_worker => self.hear(item, &mut words),
                Heard::Said(_) => {}
                Heard::Text(bytes) => self.log.audience.text(bytes),
                Heard::Action(text, usage) => action = Some((text.to_owned(), usage)),
                Heard::Tick => {
                    if let Some((action, usage)) =
                        action.take_if(|_| recorded_at.is_none_or(|at| at.elapsed() >= Duration::from_millis(500)))
                    {
                        recorded_at = Some(Instant::now());
                        self.log.emit(Event::Activity { action, usage });
                    }
                    return self.log.tick();
                }
            }
            Flow::Continue
        })?;
        self.log.audience.text(b"\n");
        let Outcome { ending, usage, .. } = outcome;
        self.log.emit(Event::AgentEnded {
            role,
            ending,
            usage,
            duration_ms: clock::millis(outcome.duration),
            denials: outcome.denials.clone(),
        });
        Ok((outcome, words))
    }

    fn hear(&mut self, item: Item, words: &mut Words) {
        let problem = match item {
            Item::Signal(Signal::Converged) => {
                words.claimed = true;
                return;
            }
            Item::Signal(Signal::Blocked(reason)) => {
                words.blocked = Some(reason);
                return;
            }
            Item::Signal(Signal::BootstrapComplete) | Item::Marker(_) => return,
            Item::Problem(problem) => problem,
            Item::Tag(tag) => match self.take_tag(tag, words) {
                Ok(()) => return,
                Err(error) => format!("a tag was not applied: {}", error.message),
            },
        };
        words.warnings += 1;
        if words.warnings <= MOST_WARNINGS {
            self.log.warn(problem);
        }
    }

    fn take_tag(&mut self, mut tag: Tag, words: &mut Words) -> Result<()> {
        let current = self.log.state.current.clone().unwrap_or_default();
        let is_about_own_task =
            tag.attribute("type").is_some_and(|kind| ["note", "block"].contains(&&*kind.to_lowercase()));
        if is_about_own_task && tag.attribute("task").is_none() {
            tag.attributes.push(("task".into(), current.id.clone()));
        }
        let (mut update, unused) = Update::from_tag(&tag)?;
        if let Update::Task { query, change } = &mut update {
            // Where the words fit several tasks, the agent means its own.
            let is_own =
                *query == current.id || (query.len() > 2 && comparable(query) == comparable(&current.title));
            let found =
                query::find(&self.ledger.plan, query, Rules::Replayable, || self.settings.store.archived_tasks());
            let id = match &found {
                Ok(Found::InPlan(task)) if !is_own => task.id.clone(),
                _ if is_own => current.id.clone(),
                _ => query.clone(),
            };
            let is_handled =
                matches!(change, Change::Complete) || (matches!(change, Change::Block(_)) && id == current.id);
            match (change, found) {
                (Change::Complete, _) if id == current.id => words.claimed = true,
                (Change::Block(reason), _) if id == current.id => words.blocked = Some(reason.clone()),
                (Change::Complete, Ok(Found::InPlan(task)))
                    if !task.state.is_finished() && words.tags < MOST_TAGS =>
                {
                    words.tags += 1;
                    self.log.reversals([refused_claim(Some(task), &id)]);
                }
                (Change::Complete, found) => drop(found?),
                _ => *query = id,
            }
            if is_handled {
                return Ok(());
            }
        }
        words.tags += 1;
        if words.tags > MOST_TAGS {
            return Err(Error::refused(format!(
                "an iteration may apply {MOST_TAGS} tags; the rest are only in its transcript"
            )));
        }
        let applied = self.settings.store.apply(&update, Origin::Replayable, Secrets::Refuse);
        // Also one that could not be stored just now: it is tried again once the agent has ended.
        if applied
            .as_ref()
            .map_or_else(|error| error.kind == crate::error::Kind::Environment, |applied| applied.changed)
        {
            self.ledger.uncommitted.push(update);
        }
        self.log.emit(Event::Update(applied?));
        if !unused.is_empty() {
            self.log.warn(format!("unknown attributes of a tag were ignored: {}", unused.join(", ")));
        }
        Ok(())
    }
}
