//! The commits that a landing puts on the owner's branch.

use super::part;
use crate::document::task::Task;
use crate::error::Result;
use crate::git::{CommitId, Index, TreeId, diff};
use crate::project::commits::Logged;
use crate::run::context::Context;
use crate::run::integrate::Rules;
use crate::run::integrate::message::Message;
use crate::run::worktree::{OwnerCheckout, Worktree};
use crate::text::count;

pub struct History<'a> {
    pub owner: &'a OwnerCheckout,
    /// The branch's.
    pub name: &'a str,
    pub head: &'a CommitId,
    pub tip: &'a CommitId,
    /// What the last commit is to hold.
    pub tree: &'a TreeId,
    pub tasks: &'a [Task],
}

impl History<'_> {
    pub fn merged(&self, context: &Context) -> Result<CommitId> {
        let git = &self.owner.git;
        if git.is_ancestor(self.head, self.tip)? && diff::between_trees(git, self.tree, self.tip)?.is_empty() {
            return Ok(self.tip.clone());
        }
        git.commit_tree(self.tree, &[self.head, self.tip], &self.message(context, "Merge")?)
    }

    /// A copy of each of these commits, and one with the rest. That has the memory, and any that could not be copied.
    pub fn copied(&self, context: &Context, worktree: &mut Worktree, commits: &[&Logged]) -> Result<CommitId> {
        let git = &self.owner.git;
        let mut last = self.head.clone();
        for commit in commits.iter().filter(|commit| commit.task().is_some() || commit.trailer("Ctx-Run").is_none())
        {
            let [parent] = &commit.parents[..] else { continue };
            worktree.enter(context, |context, worktree| worktree.load(context, &last))?;
            if !part::apply(worktree, [parent, &commit.id])?.is_empty() {
                continue;
            }
            let tree = worktree.export(&Index::of(worktree.git()))?;
            if !diff::between_trees(git, &last, &tree)?.is_empty() {
                last = git.authored_as(&commit.id)?.commit_tree(&tree, &[&last], &git.message_of(&commit.id)?)?;
            }
        }
        if last != *self.head && diff::between_trees(git, &last, self.tree)?.is_empty() {
            return Ok(last);
        }
        let prefix = self.owner.settings.commit_prefix.as_deref().unwrap_or_default();
        git.commit_tree(self.tree, &[&last], &self.message(context, &format!("{prefix}Land"))?)
    }

    fn message(&self, context: &Context, verb: &str) -> Result<String> {
        let OwnerCheckout { git, settings, .. } = self.owner;
        let name = self.name;
        let mut subjects = vec![format!("{verb} branch '{name}': {}", count(self.tasks.len(), "task"))];
        subjects.push(format!("chore(ctx): land {name}"));
        subjects.extend(settings.subject.subjects("ctx", &format!("Land {name}")));
        // The hooks have accepted that, whatever form they want.
        subjects.extend(git.message_of(self.tip)?.lines().next().map(str::to_owned));
        let mut body = if self.tasks.is_empty() { String::new() } else { "\n".to_owned() };
        body.extend(self.tasks.iter().map(|task| format!("\n- {}", task.title)));
        Rules::of(context, git).edited(&Message::of_landing(subjects, body, &git.sign_off_like(self.tip)?))
    }
}
