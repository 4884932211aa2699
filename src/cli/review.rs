//! `ctx review`

use std::io::IsTerminal;
use std::ops::ControlFlow;

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg, PlanArg};
use super::review_text::{Colours, describe};
use super::task::parse_place;
use super::{out, terminal};
use crate::action::Action;
use crate::document::task::State;
use crate::error::{During, Exit, Result};
use crate::git::Git;
use crate::project::Project;
use crate::report::journals::Journals;
use crate::report::review::{self, Item, Question, Wish};
use crate::secret;
use crate::store::answer_command;
use crate::text::{count, shell_word, without_tags};

/// Go through what needs you, and each finished task with its proof and its diff
///
/// On a terminal, one key approves a task, sends it back or drops it. Elsewhere it only prints.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx review night")]
pub struct Review {
    /// Only the work of the runs on this branch
    branch: Option<String>,
    /// Also the tasks that you have seen
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Review {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (project, mut review) = self.read(context)?;
        let store = &project.checkout;
        if self.json.json {
            let mut value = json!(review);
            for (index, item) in review.tasks.iter().enumerate() {
                value["tasks"][index]["diffs"] = json!(item.diffs(store)?);
            }
            out::json(&secret::in_json(value, secret::redact));
            return Ok(Exit::Success);
        }
        let total = review.tasks.len();
        review.tasks.retain(|item| self.all || item.is_due());
        let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let git = Git::at(&store.root);
        let session = Session { project: &project, colours: Colours::of(&git), git, has_terminal };
        if review.questions.is_empty() && review.tasks.is_empty() {
            let seen = if total > 0 {
                format!("; --all shows the {} that you have seen", count(total, "task"))
            } else {
                String::new()
            };
            out::line(format!("nothing waits for your review{seen}"));
        }
        let _ = session.go_through(&review)?;
        self.say_what_is_next(context)?;
        Ok(Exit::Success)
    }

    fn read(&self, context: &Context) -> Result<(Project, review::Review)> {
        let project = context.project(&self.plan)?.with_plan_of_interest()?;
        let view = project.view()?;
        let review = review::Review::of(
            &project,
            &view,
            &view.store.queue(None)?,
            self.branch.as_deref(),
            &mut Journals::default(),
        )?;
        Ok((project, review))
    }

    fn say_what_is_next(&self, context: &Context) -> Result<()> {
        let (project, review) = self.read(context)?;
        let is_work_left = project.view()?.store.queue(None)?.next().is_some();
        let last = project.runs.latest()?.map(|run| run.summary()).transpose()?;
        if is_work_left && project.runs.live().next().is_none() {
            let command = last.map(|summary| summary.start.command).filter(|command| !command.is_empty());
            out::labelled(out::STRONG, "to go on  ", secret::redact(command.as_deref().unwrap_or("ctx run")));
        }
        for branch in review.branches.iter().filter(|branch| !branch.is_live) {
            let verdict = branch.verdict.as_ref().map(|verdict| format!("\n          {}", verdict.words));
            let line = format!("ctx land {}{}", shell_word(&branch.name), verdict.unwrap_or_default());
            out::labelled(out::STRONG, "to land   ", without_tags(&line));
        }
        Ok(())
    }
}

struct Session<'a> {
    project: &'a Project,
    git: Git,
    colours: Colours,
    has_terminal: bool,
}

impl Session<'_> {
    fn go_through(&self, review: &review::Review) -> Result<ControlFlow<()>> {
        for question in &review.questions {
            if self.ask(question)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        for (index, item) in review.tasks.iter().enumerate() {
            if self.show(item, &format!("{} of {}", index + 1, review.tasks.len()))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn ask(&self, question: &Question) -> Result<ControlFlow<()>> {
        let Question { id, title, wants, .. } = question;
        let plan_flag = self.project.checkout.plan_flag();
        out::labelled(out::NOTE, "Needs you: ", without_tags(&format!("{title} ({id})\n{}", question.question)));
        let (verb, command) = match wants {
            Wish::Answer => ("answer", answer_command(id, &plan_flag)),
            Wish::Approval => ("approve", format!("ctx task approve {}{plan_flag}", shell_word(id))),
            Wish::Tick => ("accept and tick", format!("ctx complete {}{plan_flag}", shell_word(id))),
        };
        if !self.has_terminal {
            out::line(format!("{command}\n"));
            return Ok(ControlFlow::Continue(()));
        }
        loop {
            let id = id.clone();
            let action = match (terminal::key(&format!("a {verb}, d drop, Enter next, q quit: ")), wants) {
                (None | Some('q'), _) => return Ok(ControlFlow::Break(())),
                (Some('\n' | ' ' | 'n'), _) => break,
                (Some('a'), Wish::Answer) => {
                    terminal::line("Your answer: ").map(|text| Action::Answer { id, text })
                }
                (Some('a'), Wish::Approval) => Some(Action::Approve { id }),
                (Some('a'), Wish::Tick) => Some(Action::Complete { id }),
                (Some('d'), _) => confirms_drop().then_some(Action::Drop { id, text: None }),
                _ => None,
            };
            if action.map_or(Ok(false), |action| self.perform(&action))? {
                break;
            }
        }
        out::line("");
        Ok(ControlFlow::Continue(()))
    }

    fn show(&self, item: &Item, place: &str) -> Result<ControlFlow<()>> {
        let store = &self.project.checkout;
        let text = describe(item, &item.diffs(store)?, place, &self.colours);
        if !self.has_terminal {
            out::bytes(format!("{text}\n").as_bytes());
            return Ok(ControlFlow::Continue(()));
        }
        terminal::page(&self.git, &text);
        let id = || item.id.clone();
        loop {
            let is_settled =
                match terminal::key("\na approve, r send back, d drop, v view again, Enter later, q quit: ") {
                    None | Some('q') => return Ok(ControlFlow::Break(())),
                    Some('\n' | ' ' | 'n') => break,
                    Some('a') => item.state != State::Review || self.perform(&Action::Approve { id: id() })?,
                    Some('r') => self.send_back(item)?,
                    Some('d') => confirms_drop() && self.perform(&Action::Drop { id: id(), text: None })?,
                    Some('v') => {
                        terminal::page(&self.git, &text);
                        false
                    }
                    _ => false,
                };
            if is_settled {
                item.mark_seen(store)?;
                break;
            }
        }
        out::line("");
        Ok(ControlFlow::Continue(()))
    }

    /// Returns whether any comment was given.
    fn send_back(&self, item: &Item) -> Result<bool> {
        out::line("One comment on each line, and an empty one to end. Start with FILE:LINE for one about a line.");
        let mut has_any = false;
        while let Some(line) = terminal::line("> ") {
            let place = line
                .split_once(' ')
                .and_then(|(first, rest)| Some((parse_place(first.trim_end_matches(':')).ok()?, rest)));
            let (at, text) = place.map_or((None, &*line), |(at, text)| (Some(at), text));
            has_any |= self.perform(&Action::Reject { id: item.id.clone(), text: text.into(), at })?;
        }
        Ok(has_any)
    }

    /// Returns whether it worked. If not, it has said why.
    fn perform(&self, action: &Action) -> Result<bool> {
        Ok(action.command(self.project)?.status().during("start", "ctx".as_ref())?.success())
    }
}

fn confirms_drop() -> bool {
    terminal::key("Take its code out and verify the rest, which may take a while? [y/N] ") == Some('y')
}
