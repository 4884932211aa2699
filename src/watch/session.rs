//! Acting on findings, whether they come from a pipe or a log.

use super::cursor::Tracked;
use super::notice::{Claim, Notice, Reporter};
use super::verdict::{Tracker, Verdict};
use super::{Options, record};
use crate::document::queue::{Queue, Standing};
use crate::document::task::or_no_reason;
use crate::error::{Error, Exit, Kind, Result};
use crate::project::Project;
use crate::protocol::{Finding, Item, Marker, Signal, Tag};
use crate::store::update::{Origin, Secrets, Update};
use crate::store::{Applied, Store, Transaction, file, replay};
use crate::text::{count, excerpt, some_of};

/// A backlog is stored in batches, each one write of a file.
const BATCH: usize = 4096;
const BATCH_BYTES: u64 = 1 << 20;
const MAX_HELD_NOTICES: usize = 256;

/// What became of one tag, and the attributes of it that meant nothing.
type TagResult = Result<(Applied, Vec<String>)>;

pub struct Session<'a> {
    store: &'a Store,
    options: &'a Options,
    reporter: &'a mut dyn Reporter,
    pub tracker: Tracker,
    pending: Vec<Finding>,
    pending_bytes: u64,
    /// Notices wait for the end of a line that is being passed through.
    held: Vec<Notice>,
    /// The files as they would be, in a dry run.
    draft: Option<Transaction<'a>>,
    /// How the current claim was last judged aloud.
    judged: Option<Claim>,
    /// Whether anything was found since the verdict was last looked for.
    has_news: bool,
    recorded: Vec<String>,
    last_exit: Option<Exit>,
    unstored: usize,
}

impl<'a> Session<'a> {
    pub fn new(store: &'a Store, options: &'a Options, reporter: &'a mut dyn Reporter) -> Self {
        Session {
            store,
            options,
            reporter,
            tracker: Tracker::default(),
            pending: Vec::new(),
            pending_bytes: 0,
            held: Vec::new(),
            draft: options.dry_run.then(|| store.draft()),
            judged: None,
            has_news: false,
            recorded: Vec::new(),
            last_exit: None,
            unstored: 0,
        }
    }

    pub fn take(&mut self, findings: Vec<Finding>, mut log: Option<&mut Tracked>) -> Result<()> {
        for finding in findings {
            let was_reported = log.as_ref().is_some_and(|log| finding.end <= log.reported_before());
            let is_new = log.as_ref().is_none_or(|log| finding.end > log.handled());
            self.has_news = true;
            match &finding.item {
                Item::Marker(marker) => {
                    // A claim is held against the tasks as its own iteration left them.
                    if self.tracker.claim.is_some() || *marker != Marker::Iteration {
                        self.flush(log.as_deref_mut())?;
                        self.judge_claim();
                    }
                    self.tracker.mark(marker);
                    if let (Some(log), Marker::Iteration | Marker::LoopStarted(_)) = (log.as_deref_mut(), marker) {
                        log.passed_marker(finding.start, self.tracker.own_loop.clone());
                    }
                }
                Item::Signal(Signal::Converged) => {
                    self.tracker.claim(finding.start.line);
                    self.judged = (!is_new).then_some(Claim::False);
                }
                Item::Signal(Signal::Blocked(reason)) => self.tracker.block(or_no_reason(reason).into()),
                _ => {}
            }
            if was_reported
                && matches!(
                    finding.item,
                    Item::Signal(_) | Item::Marker(Marker::LoopEnded { .. } | Marker::UserLoopEnded)
                )
            {
                self.tracker.spend();
            }
            if is_new && !matches!(finding.item, Item::Marker(_)) {
                if let Item::Tag(tag) = &finding.item {
                    self.pending_bytes +=
                        tag.attributes.iter().fold(tag.body.len(), |sum, (_, value)| sum + value.len()) as u64;
                }
                self.pending.push(finding);
            }
            if self.pending.len() >= BATCH || self.pending_bytes >= BATCH_BYTES {
                self.flush(log.as_deref_mut())?;
            }
        }
        Ok(())
    }

    /// Stores the pending tags, and only then moves the cursor past them.
    pub fn flush(&mut self, mut log: Option<&mut Tracked>) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        let Some(last) = pending.last().map(|finding| finding.end) else { return Ok(()) };
        let _lock = log.as_deref_mut().map(Tracked::lock_and_catch_up).transpose()?;
        pending.retain(|finding| log.as_ref().is_none_or(|log| finding.end > log.handled()));

        let tags: Vec<&Tag> = pending
            .iter()
            .filter_map(|finding| if let Item::Tag(tag) = &finding.item { Some(tag) } else { None })
            .collect();
        let mut outcomes = self.apply(&tags).into_iter();
        for finding in &pending {
            let line = finding.start.line;
            match &finding.item {
                Item::Tag(tag) => match outcomes.next() {
                    // The log still has the tag, so the next watcher takes it up from here.
                    Some(Err(error)) if error.kind == Kind::Environment && log.is_some() => {
                        log.map_or(Ok(()), |log| log.save_handled(finding.end - 1))?;
                        let message =
                            format!("the update on line {line} of the log is not stored: {}", error.message);
                        let again = "then watch the log again, which goes on from this update";
                        return Err(Error::environment(message)
                            .hint(format!("{}; {again}", error.hint.as_deref().unwrap_or("mend that"))));
                    }
                    Some(outcome) => self.report(line, tag, outcome),
                    None => {}
                },
                Item::Problem(problem) => self.say(Notice::Warning { line, message: problem.clone() }),
                Item::Signal(Signal::Blocked(reason)) => {
                    self.say(Notice::Blocked { line, reason: or_no_reason(reason).into() })
                }
                Item::Signal(Signal::BootstrapComplete) => self.say(Notice::BootstrapComplete { line }),
                Item::Signal(Signal::Converged) | Item::Marker(_) => {}
            }
        }
        log.map_or(Ok(()), |log| log.save_handled(last))
    }

    fn apply(&mut self, tags: &[&Tag]) -> Vec<TagResult> {
        if tags.is_empty() {
            return Vec::new();
        }
        let store = self.store;
        let secrets = self.options.secrets;
        let applied_tags = record::AppliedTags::read(store, self.tracker.own_loop.as_deref());
        let read = |tag: &Tag| {
            let (update, unused) = Update::from_tag(tag)?;
            update.validate(secrets).map(|()| (update, unused))
        };
        let mut outcomes: Vec<Option<TagResult>> = Vec::new();
        let mut updates = Vec::new();
        let mut unused = Vec::new();
        for tag in tags {
            outcomes.push(match applied_tags.find(tag).ok_or_else(|| read(tag)) {
                Ok(applied) => Some(Ok((applied, Vec::new()))),
                Err(Err(error)) => Some(Err(error)),
                Err(Ok((update, attributes))) => {
                    updates.push(update);
                    unused.push(attributes);
                    None
                }
            });
        }
        let updates: Vec<&Update> = updates.iter().collect();
        let applied = match &mut self.draft {
            Some(draft) => replay(draft, &updates),
            None => store_all(store, self.options.is_inside_run, &updates),
        };
        let mut applied = applied.into_iter().zip(unused).map(|(applied, unused)| Ok((applied?, unused)));
        outcomes.into_iter().filter_map(|outcome| outcome.or_else(|| applied.next())).collect()
    }

    fn report(&mut self, line: u64, tag: &Tag, outcome: TagResult) {
        let mut warnings = Vec::new();
        match outcome {
            Ok((applied, unused)) => {
                if !self.options.dry_run
                    && let Some(id) = self.options.record.as_deref()
                {
                    warnings.extend(
                        record::AppliedTags::add(self.store, id, tag, &applied).err().map(|error| error.message),
                    );
                }
                self.say(Notice::Update { line, dry_run: self.options.dry_run, applied });
                warnings.extend(
                    (!unused.is_empty())
                        .then(|| format!("unknown attributes were ignored: {}", some_of(unused, 5))),
                );
            }
            Err(error) if error.kind == Kind::Environment && !self.options.dry_run => {
                self.unstored += 1;
                let saved = self.store.state_dir().join("unapplied.log");
                let whereabouts = match file::append(&saved, &(tag.render() + "\n")) {
                    Ok(()) => format!(
                        "once that is mended, apply it with: ctx watch --once --log {}",
                        self.store.name(&saved)
                    ),
                    Err(_) => format!("it said: {}", excerpt(&tag.render(), 2000)),
                };
                warnings.push(format!("the update is not stored: {}; {whereabouts}", error.message));
            }
            Err(error) => {
                let hint = error.hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
                warnings.push(format!("the tag was not applied: {}{hint}", excerpt(&error.message, 600)));
            }
        }
        warnings.into_iter().for_each(|message| self.say(Notice::Warning { line, message }));
    }

    fn queue(&mut self) -> Result<Queue> {
        let store = self.store;
        match self.draft.as_mut().map(|draft| draft.read(&store.plan)).transpose()?.flatten() {
            Some(text) => store.queue_of(store.parse_plan(text.to_string())?, None, &Default::default()),
            None => Project::open(store.clone(), self.options.is_inside_run)?.view()?.store.queue(None),
        }
    }

    fn hold_against_tasks(&mut self) -> (Claim, String) {
        let standing = self.queue().and_then(|queue| Ok((self.store.standing(&queue)?, queue)));
        match standing {
            Ok((Standing::Finished, _)) => (Claim::Confirmed, "every task is finished".into()),
            Ok((Standing::Empty, _)) => {
                (Claim::Unconfirmed, format!("no tasks found in {}", self.store.name(&self.store.plan)))
            }
            Ok((_, queue)) => {
                let left =
                    queue.tasks().filter(|task| !task.state.is_finished()).map(|task| excerpt(&task.title, 60));
                (
                    Claim::False,
                    format!("{} unfinished ({})", count(queue.counts().unfinished(), "task"), some_of(left, 3)),
                )
            }
            Err(error) => (Claim::False, format!("the tasks cannot be read: {}", error.message)),
        }
    }

    fn judge_claim(&mut self) -> (Claim, String) {
        if !self.tracker.needs_tasks() {
            return (Claim::False, String::new());
        }
        let (claim, detail) = self.hold_against_tasks();
        if self.judged != Some(claim)
            && let Some(line) = self.tracker.claim
        {
            self.judged = Some(claim);
            self.say(Notice::Converged { line, claim, detail: detail.clone() });
        }
        (claim, detail)
    }

    /// Call when all input so far is flushed. Reports the verdict, if there is one now.
    pub fn settle(&mut self) -> Option<Exit> {
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        let (claim, about_tasks) = self.judge_claim();
        let (exit, outcome, detail) = match self.tracker.verdict(claim)? {
            Verdict::Converged if claim == Claim::Unconfirmed => {
                (Exit::Success, "converged", format!("unconfirmed; {about_tasks}"))
            }
            Verdict::Converged => (Exit::Success, "converged", about_tasks),
            Verdict::Blocked(reason) => (Exit::Blocked, "blocked", reason),
            Verdict::Ended(why) => (Exit::NoVerdict, "no_verdict", why),
        };
        self.say(Notice::Verdict { exit: exit.code(), outcome, detail });
        self.tracker.spend();
        self.last_exit = Some(exit);
        self.last_exit
    }

    /// The input has ended.
    pub fn finish(mut self) -> Result<Exit> {
        self.settle();
        self.show(b"", true);
        if !self.options.dry_run
            && let Some(id) = self.options.record.as_deref()
        {
            let counts = self.queue().map(|queue| queue.counts()).ok();
            record::iteration(self.store, id, &self.recorded, self.last_exit.is_some(), counts)?;
        }
        if self.unstored > 0 {
            return Err(Error::environment(format!("{} could not be stored", count(self.unstored, "update"))));
        }
        Ok(self.last_exit.unwrap_or(if self.options.needs_verdict { Exit::NoVerdict } else { Exit::Success }))
    }

    pub fn say(&mut self, notice: Notice) {
        if self.options.record.is_some() && self.recorded.len() < record::MAX_LINES {
            self.recorded.push(notice.to_string());
        }
        if self.options.tee && self.held.len() < MAX_HELD_NOTICES {
            self.held.push(notice)
        } else {
            self.reporter.notice(&notice)
        }
    }

    /// Passes input through, followed by the notices about it if they would start a line.
    pub fn show(&mut self, bytes: &[u8], ends_line: bool) {
        self.reporter.show(bytes);
        if ends_line {
            std::mem::take(&mut self.held).iter().for_each(|notice| self.reporter.notice(notice));
        }
    }

    pub fn reporter_has_left(&self) -> bool {
        self.reporter.has_left()
    }
}

/// In one write, if they all belong in the checkout.
fn store_all(store: &Store, is_inside_run: bool, updates: &[&Update]) -> Vec<Result<Applied>> {
    let project = Project::open(store.clone(), is_inside_run);
    let is_plain = project.as_ref().is_ok_and(|project| project.unlanded().is_ok_and(|others| others.is_empty()));
    if is_plain && let Ok(applied) = store.transact(|transaction| Ok(replay(transaction, updates))) {
        return applied;
    }
    // One at a time also if the batch cannot be written, so that each failure is laid to the right tag.
    let alone = |update| Ok(project.clone()?.apply(update, Origin::Replayable, Secrets::Allow)?.result);
    updates.iter().copied().map(alone).collect()
}
