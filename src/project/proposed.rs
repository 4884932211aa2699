//! A branch that is proposed on a forge. Its tasks are read and changed apart from the checkout's, which are not to be
//! pushed with it.

use super::branch::Branch;
use super::branch_memory::BranchMemory;
use super::memory::{self, Shared};
use crate::error::{Error, Result};
use crate::git::{CommitId, Git};
use crate::store::site::SiteDir;
use crate::store::{Store, Transaction};

/// The caller has the lock of the branch's site, and no dead run is left there.
#[derive(Clone)]
pub struct Proposed {
    pub checkout: Store,
    pub git: Git,
    pub shared: Shared,
    pub site: SiteDir,
    pub name: String,
}

impl Proposed {
    pub fn new(checkout: &Store, git: &Git, name: &str) -> Result<Proposed> {
        Ok(Proposed {
            shared: Shared::of(checkout, git)?,
            site: checkout.site_of_branch(name),
            checkout: checkout.clone(),
            git: git.clone(),
            name: name.to_owned(),
        })
    }

    pub fn branch(&self) -> Result<Branch> {
        Ok(Branch::read(&self.site)?.unwrap_or_else(|| Branch::new(&self.name)))
    }

    pub fn tip(&self) -> Result<CommitId> {
        let tip = Branch::new(&self.name).tip(&self.git)?;
        tip.ok_or_else(|| Error::refused(format!("there is no branch {}", self.name)))
    }

    /// For reading.
    pub fn store(&self) -> Result<Store> {
        let files = self.memory(&self.tip()?).files()?;
        Ok(memory::store_with(&self.checkout, &self.shared.read(&self.git.top)?, &files))
    }

    pub fn change<T>(&self, subject: &str, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<T> {
        let _lock = self.site.lock_memory()?;
        self.memory(&self.tip()?).commit(subject, edit)
    }

    pub fn commit_empty(&self, subject: &str) -> Result<()> {
        let _lock = self.site.lock_memory()?;
        self.memory(&self.tip()?).commit_empty(subject)
    }

    fn memory<'a>(&'a self, tip: &'a CommitId) -> BranchMemory<'a> {
        BranchMemory { checkout: &self.checkout, git: &self.git, shared: &self.shared, name: &self.name, tip }
    }
}
