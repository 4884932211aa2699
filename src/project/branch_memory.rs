//! The memory of a branch that no run has at the moment: in its commits, and in the records of what is private.

use std::time::Duration;

use super::advance::{Move, advance};
use super::branch::Branch;
use super::memory::{self, Files, Shared};
use super::private::PrivateMemory;
use crate::error::{Error, Result};
use crate::git::hooks::{Fit, Hooks};
use crate::git::{CommitId, Git, TreeEdit};
use crate::process::Job;
use crate::store::{Store, Transaction};
use crate::text::excerpt;

pub const OWNERS_CHANGES: &str = "chore(ctx): the owner's changes to the tasks";
const HOOK_PATIENCE: Duration = Duration::from_secs(120);

pub struct BranchMemory<'a> {
    pub checkout: &'a Store,
    pub git: &'a Git,
    pub shared: &'a Shared,
    pub name: &'a str,
    pub tip: &'a CommitId,
}

impl BranchMemory<'_> {
    fn private(&self) -> PrivateMemory {
        PrivateMemory::of(&self.checkout.site_of_branch(self.name))
    }

    pub fn files(&self) -> Result<Files> {
        let private = self.private().on_branch.read()?;
        Ok(self.shared.at(self.git, self.tip)?.into_iter().chain(private).collect())
    }

    pub fn commit<T>(&self, subject: &str, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<T> {
        let git = self.git;
        let before = self.files()?;
        let store = memory::store_with(self.checkout, &self.shared.read(&git.top)?, &before);
        let mut draft = store.draft();
        let result = edit(&mut draft)?;
        let mut after = before.clone();
        after.extend(draft.changes().map(|(path, text)| (store.portable(path), text.to_owned().into())));
        if after == before {
            return Ok(result);
        }
        let (before, _) = self.shared.split(&before);
        let (after, private) = self.shared.split(&after);
        self.private().on_branch.write(private)?;
        if after == before {
            return Ok(result);
        }
        let mut tree = TreeEdit::of(git, self.tip);
        memory::stage(&mut tree, &before, &after)?;
        // Several answers make one commit, unless the last has been pushed or built on.
        let holders = git.call(&["for-each-ref", "--format=%(refname)", "--contains", self.tip]);
        let is_amended =
            git.message_of(self.tip)?.contains(subject) && holders.text()? == Branch::new(self.name).ref_name();
        let parent = if is_amended { format!("{}^", self.tip) } else { self.tip.to_string() };
        self.put(&tree.write()?, &parent, subject)?;
        Ok(result)
    }

    /// One that changes nothing.
    pub fn commit_empty(&self, subject: &str) -> Result<()> {
        self.put(&format!("{}^{{tree}}", self.tip), self.tip, subject)
    }

    fn put(&self, tree: &str, parent: &str, subject: &str) -> Result<()> {
        let branch = Branch::new(self.name);
        branch.require_not_checked_out(self.git)?;
        let commit = self.git.commit_tree(tree, &[parent], &self.message(subject)?)?;
        advance(self.git, self.shared, &branch.ref_name(), [self.tip, &commit], Move::Memory)
    }

    /// The last resort is the subject of the branch's tip, which the hooks have accepted before.
    fn message(&self, subject: &str) -> Result<String> {
        let git = self.git;
        let sign_off = match self.checkout.config.signoff {
            true => git.sign_off()?,
            false => git.sign_off_like(self.tip)?,
        };
        let last = git.message_of(self.tip)?;
        let forms =
            [subject, last.lines().next().unwrap_or_default()].map(|subject| format!("{subject}\n{sign_off}"));
        match Hooks::of(git)?
            .fit(forms.into_iter(), &|program| Job::new(program, &git.top, "hook", HOOK_PATIENCE))?
        {
            Fit::Accepted { edited, .. } => Ok(edited),
            Fit::Refused(said) => Err(Error::environment(format!(
                "the commit-msg hook refuses to record that: {}",
                excerpt(&said, 600)
            ))),
        }
    }
}
