//! The flags by which `status` and `report` look at other machines.

use clap::Args;

use super::out;
use crate::error::Result;
use crate::journal::summary::Summary;
use crate::project::Project;
use crate::report::remote::RemoteStatus;

#[derive(Debug, Args)]
pub struct RemoteArgs {
    /// Show all machines that share a branch through this git remote [default: that of the last run]
    #[arg(long, value_name = "NAME")]
    pub remote: Option<String>,
    /// Only the run on this branch
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
}

impl RemoteArgs {
    /// Unasked, it looks only while the branch of `run` is not merged, and a failure is only a warning.
    pub fn fetch(&self, project: &Project, run: Option<&Summary>) -> Result<Option<RemoteStatus>> {
        let store = &project.checkout;
        let shared = run.and_then(|run| run.start.remote.as_ref().zip(run.start.branch.as_ref()));
        let fleet = match (&self.remote, shared) {
            (Some(remote), _) => {
                let own = shared.filter(|(name, _)| *name == remote).map(|(_, branch)| branch);
                let branch = self.branch.as_ref().or(own).or(store.config.branch.as_ref());
                Some(RemoteStatus::fetch(store, remote, branch.map(String::as_str))?)
            }
            (None, Some((remote, branch))) if project.unlanded()?.iter().any(|own| own.run.name() == branch) => {
                RemoteStatus::fetch(store, remote, Some(branch)).map_err(|error| out::warning(error.message)).ok()
            }
            _ => None,
        };
        if let Some((fleet, why)) = fleet.as_ref().and_then(|fleet| Some((fleet, fleet.outdated.as_ref()?))) {
            out::warning(format!(
                "this is what {} had at the last look, since it cannot be asked: {why}",
                fleet.remote
            ));
        }
        Ok(fleet)
    }
}
