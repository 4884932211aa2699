//! Pushing a branch, and opening its pull request or bringing that up to date.

use super::description;
use super::session::Session;
use super::tasks::{self, Tasks};
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::forge::{Content, Pull, PullState};
use crate::git::CommitId;
use crate::project::Project;
use crate::project::advance::{Move, advance};
use crate::project::branch::Squash;
use crate::project::commits::{self, Logged};
use crate::project::proposed::Proposed;
use crate::project::pull_request::{PullRecord, PullStage};
use crate::report::pull_request::{self, Offer};
use crate::run::lock;
use crate::run::proposal::{Proposal, require_pushed};
use crate::secret::redact;
use crate::settings::round::Incoming;
use crate::text::{count, excerpt, shell_word, some_of};

/// For `ctx run --pr`: all that could keep its branch from being pushed, and that can be known before it starts.
pub fn preflight(session: &Session) -> Result<()> {
    let head = session.git.commit_named("HEAD")?.ok_or(Error::refused("your branch has no commit"))?;
    session.remote.require_right_to_push(&head)?;
    session.remote.fetch_branches()?;
    require_pushed(&session.settings, &session.git, &session.remote, &head)
}

/// `ctx pr`. With `leaves_to_follower`, a pull request that exists is only looked up.
pub fn propose(session: &Session, name: &str, base: Option<&str>, leaves_to_follower: bool) -> Result<PullRecord> {
    let branch = session.branch(name)?;
    let tip = branch.tip()?;
    let mut output = session.output;
    let proposal = Proposal::take(&session.settings, &branch, &mut output)?;
    session.remote.fetch_branches()?;
    let known = PullRecord::read(&branch.site)?.filter(|record| record.remote == session.remote.name);
    let base = choose_base(session, &branch, base.or(known.as_ref().map(|record| &*record.base)))?;
    let mut record = PullRecord { base, ..known.unwrap_or_else(|| session.new_record(name, "")) };
    let mut pull = match record.number {
        Some(number) if !record.is_over() => Some(session.forge.pull(number)?),
        _ => None,
    };
    if pull.is_none() {
        pull = session.forge.find_pull(name, &record.base)?;
    }
    if let Some(ended) = pull.take_if(|pull| pull.state != PullState::Open) {
        // With no work since, it is still the one that is meant.
        if session.git.commit_named(&ended.head)?.is_some() && !has_work(&branch, &ended.head, &tip)? {
            note(&branch, &mut record, &ended)?;
            return Ok(record);
        }
        record = PullRecord { issue: record.issue, ..session.new_record(name, &record.base) };
    }
    if let Some(pull) = &pull {
        note(&branch, &mut record, pull)?;
        if leaves_to_follower {
            return Ok(record);
        }
    }
    let proposal = proposal.ok_or_else(|| lock::in_use(Some(name)))?;
    let mut publisher = Publisher { session, proposal: &proposal, record: &mut record };
    if let Some(incoming) = publisher.catch_up()? {
        let remote = shell_word(&session.remote.name);
        let hint = match pull {
            Some(_) => format!("`ctx pr --follow {}` brings the two together", shell_word(name)),
            None => {
                format!("if that is an earlier use of the name: git push {remote} --delete {}", shell_word(name))
            }
        };
        let problem = format!("{} has commits that {name} lacks, and the other way round", incoming.name);
        return Err(Error::refused(problem).hint(hint));
    }
    let reasons = publisher.publish(pull.as_ref())?;
    record.note = some_of(reasons, 3);
    record.save(&branch.site)?;
    Ok(record)
}

/// The one that is `named`, or that the branch was made from if the remote has it, or else the repository's default.
fn choose_base(session: &Session, branch: &Proposed, named: Option<&str>) -> Result<String> {
    let mut base = session.forge.default_branch().to_owned();
    if let Some(origin) = branch.branch()?.base
        && session.remote.tip_of(&origin)?.is_some()
    {
        base = origin;
    }
    let base = named.map_or(base, str::to_owned);
    if base == branch.name {
        return Err(Error::refused(format!("{base} is the base itself"))
            .hint("name a run's branch; `ctx run --pr` keeps its work on one"));
    }
    Ok(base)
}

fn has_work(branch: &Proposed, old: &CommitId, tip: &CommitId) -> Result<bool> {
    Ok(!branch.git.is_ancestor(tip, old)? && !branch.shared.code_changes(&branch.git, old, tip)?.is_empty())
}

/// Writes down what the forge says of it. After a merge, the branch is known to have landed.
pub fn note(branch: &Proposed, record: &mut PullRecord, pull: &Pull) -> Result<()> {
    record.number = Some(pull.number);
    record.url = pull.url.clone();
    record.base = pull.base.clone();
    record.stage = match pull.state {
        PullState::Open if pull.content.is_draft => PullStage::Draft,
        PullState::Open => PullStage::Open,
        PullState::Merged => PullStage::Merged,
        PullState::Closed => PullStage::Closed,
    };
    if record.is_over() {
        record.note.clear();
    }
    if let (PullState::Merged, Some(commit)) = (pull.state, &pull.merge_commit)
        && branch.git.commit_named(&pull.head)?.is_some()
        && let Some(tip) = branch.git.merge_base(&pull.head, &branch.tip()?)?
    {
        let mut about = branch.branch()?;
        about.squashed = Some(Squash { tip, commit: commit.clone(), part: None });
        about.save(&branch.site)?;
    }
    record.save(&branch.site)
}

/// The remote's branches have just been fetched.
pub struct Publisher<'a> {
    pub session: &'a Session,
    pub proposal: &'a Proposal<'a>,
    pub record: &'a mut PullRecord,
}

impl Publisher<'_> {
    /// Moves the branch to where others have pushed it. Returns their commit if that takes a merge.
    pub fn catch_up(&mut self) -> Result<Option<Incoming>> {
        let branch @ Proposed { git, name, .. } = self.proposal.branch;
        let Some(theirs) = self.session.remote.tip_of(name)? else { return Ok(None) };
        let there = self.session.on_remote(name);
        let tip = branch.tip()?;
        let shared = self.record.shared.as_ref().map(|commit| git.commit_named(commit)).transpose()?.flatten();
        match shared {
            Some(shared) if theirs != tip && !git.is_ancestor(&shared, &theirs)? => {
                if has_work(branch, &shared, &tip)? {
                    return Err(Error::refused(format!(
                        "{there} was rewritten, and {name} has work that is not pushed"
                    ))
                    .hint(format!(
                        "rebase that onto it: git rebase --onto {theirs:.12} {shared:.12} {}",
                        shell_word(name)
                    )));
                }
                let kept = git.keep(&format!("refs/ctx/rewritten/{tip:.12}"), &tip)?;
                self.adopt(&tip, &theirs)?;
                (self.session.output.notice)(&format!(
                    "{there} was rewritten, and {name} follows; as it was, it is on {kept}"
                ));
            }
            _ if git.is_ancestor(&theirs, &tip)? => {}
            _ if git.is_ancestor(&tip, &theirs)? => {
                self.adopt(&tip, &theirs)?;
                (self.session.output.notice)(&format!("{name} has taken in the commits on {there}"));
            }
            _ => return Ok(Some(Incoming { name: there, commit: theirs })),
        }
        self.note_shared(theirs).map(|()| None)
    }

    fn adopt(&self, from: &CommitId, to: &CommitId) -> Result<()> {
        let proposed = self.proposal.branch;
        let branch = proposed.branch()?;
        branch.require_not_checked_out(&proposed.git)?;
        advance(&proposed.git, &proposed.shared, &branch.ref_name(), [from, to], Move::Adopt)
    }

    fn note_shared(&mut self, commit: CommitId) -> Result<()> {
        if self.record.shared.as_ref() != Some(&commit) {
            self.record.shared = Some(commit);
            self.record.shared_at = Time::now();
        }
        self.record.save(&self.proposal.branch.site)
    }

    /// For after `catch_up`. Returns the reasons for which it is a draft.
    pub fn publish(&mut self, pull: Option<&Pull>) -> Result<Vec<String>> {
        let Session { git, remote, forge, settings, .. } = self.session;
        let branch = self.proposal.branch;
        let mut output = self.session.output;
        tasks::archive(branch, self.record)?;
        let tip = branch.tip()?;
        let base = self.session.on_remote(&self.record.base);
        let base_tip = remote.tip_of(&self.record.base)?.ok_or(Error::refused(format!("there is no {base}")))?;
        let fork = git.merge_base(&base_tip, &tip)?;
        let fork = fork.ok_or(Error::refused(format!("{} has no history in common with {base}", branch.name)))?;
        if pull.is_none() && !has_work(branch, &fork, &tip)? {
            return Err(Error::refused(format!("{} has no work that {base} lacks", branch.name)));
        }
        let tasks = Tasks::read(branch)?;
        let problems = self.proposal.problems(&fork, &mut output)?;
        let unaccepted = self.proposal.unaccepted(&fork, &tasks.plan)?;
        let is_draft = !problems.is_empty() || !unaccepted.is_empty();
        let commits = commits::read(git, &[&format!("{fork}..{tip}")])?;
        let project = Project::open(settings.store.clone(), false)?;
        let offer = Offer {
            branch: &branch.branch()?,
            base: &base,
            commits: &commits,
            tasks: &tasks.all().collect::<Vec<_>>(),
            problems: &problems,
            issue: self.record.issue,
        };
        let text = pull_request::describe_offer(&offer, &project, &settings.store.config)?;

        if remote.tip_of(&branch.name)?.as_ref() != Some(&tip) {
            self.proposal.push(remote, &mut output)?;
            self.note_shared(branch.tip()?)?;
        }
        let pull = match pull {
            Some(pull) => self.update(pull, &text, is_draft)?,
            None => {
                let template = description::template(git, &base_tip).unwrap_or_else(|error| {
                    (output.notice)(&format!("the pull request does without your template: {error}"));
                    String::new()
                });
                let body = description::with_text(&template, &text, "", is_draft);
                let content = Content { title: self.title(&tasks, &commits), body, is_draft };
                forge.create_pull(&branch.name, &self.record.base, &content)?
            }
        };
        self.record.text = text;
        note(branch, self.record, &pull)?;
        Ok(problems.iter().map(|problem| excerpt(problem, 300)).chain(unaccepted).collect())
    }

    /// Its title stays, and so does a draft that a person has made of it.
    fn update(&self, pull: &Pull, text: &str, is_draft: bool) -> Result<Pull> {
        let old = &pull.content;
        let is_persons_draft = old.is_draft && !description::is_our_draft(&old.body);
        let content = Content {
            title: old.title.clone(),
            body: description::with_text(&old.body, text, &self.record.text, is_draft && !is_persons_draft),
            is_draft: is_draft || is_persons_draft,
        };
        if content == *old {
            return Ok(pull.clone());
        }
        // The verdict may have taken long, and a person may have written meanwhile.
        let now = self.session.forge.pull(pull.number)?;
        if now.content != *old {
            return self.update(&now, text, is_draft);
        }
        self.session.forge.edit_pull(pull, &content)?;
        Ok(Pull { content, ..now })
    }

    fn title(&self, tasks: &Tasks, commits: &[Logged]) -> String {
        let of_issue = self.record.issue.and_then(|number| tasks.get(&tasks::id_of_issue(number)));
        let closing: Vec<&Logged> = commits.iter().filter(|commit| commit.closes_task()).collect();
        let title = match (of_issue, &closing[..]) {
            (Some(task), _) => task.title.clone(),
            (None, []) => self.proposal.branch.name.clone(),
            (None, [only]) => only.subject.clone(),
            (None, [first, others @ ..]) => {
                format!("{}, and {}", excerpt(&first.subject, 150), count(others.len(), "more task"))
            }
        };
        excerpt(&redact(&title), 200)
    }
}
