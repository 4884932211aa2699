//! The tasks and the memory as every command reads them.

use super::memory::differences;
use super::unlanded::Unlanded;
use super::{Project, taken, unverified};
use crate::document::plan::Plan;
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::journal::RunDir;
use crate::journal::summary::Summary;
use crate::store::{Overlay, Store};

pub struct View {
    /// For reading only.
    pub store: Store,
    /// The runs whose work it shows, although the checkout lacks it. The latest is first.
    pub unlanded: Vec<Unlanded>,
    /// The task file has a tick that is only an agent's claim, and that the view leaves out.
    pub hides_claims: bool,
}

impl Project {
    pub fn view(&self) -> Result<View> {
        let checkout = &self.checkout;
        if self.is_inside_run {
            return Ok(View { store: checkout.clone(), unlanded: Vec::new(), hides_claims: false });
        }
        let mut overlay = Overlay { taken: taken::by_live_runs(checkout, self.runs.live())?, ..Overlay::default() };
        if let Some(run) = self.runs.on(&checkout.site())
            && let Some(plan) = unverified::without_claims(checkout, run)?
        {
            overlay.files.insert(checkout.plan.clone(), Some(plan.into_bytes()));
        }
        let hides_claims = !overlay.files.is_empty();
        let unlanded = self.unlanded()?;
        for other in &unlanded {
            let mut versions = other.versions()?;
            for (path, content) in &overlay.files {
                let path = checkout.portable(path);
                match content {
                    Some(content) if other.shared.contains(&path) => {
                        versions.own.insert(path, content.clone().into())
                    }
                    _ => versions.own.remove(&path),
                };
            }
            let merged = other.shared.merge(&versions.common, &versions.own, &versions.theirs);
            overlay.files.extend(differences(checkout, &versions.own, &merged.files));
        }
        Ok(View { store: checkout.with_overlay(overlay), unlanded, hides_claims })
    }

    /// A task that the run closed, and that has been reopened since, is not done in it.
    pub fn summary_as_it_stands(&self, run: &RunDir) -> Result<Summary> {
        let mut summary = self.runs.summary(run)?;
        let (_, plan) = self.view_of_run(&summary)?;
        for task in summary.tasks.iter_mut().filter(|task| task.state.is_closed()) {
            if let Some(now) = plan.get(&task.id).filter(|now| now.state == State::Open) {
                task.state = now.state;
                task.reason = Some("it has been reopened since".into());
            }
        }
        Ok(summary)
    }

    /// On the run's own task file, and that file as it is today. It is empty if it has been moved or deleted since.
    pub fn view_of_run(&self, summary: &Summary) -> Result<(View, Plan)> {
        let view = self.with_plan(self.checkout.root.join(&summary.start.plan)).view()?;
        let plan = view.store.parse_plan(view.store.read(&view.store.plan)?.unwrap_or_default())?;
        Ok((view, plan))
    }
}

impl View {
    pub fn branches(&self) -> Vec<&str> {
        self.unlanded.iter().map(|other| other.run.name()).collect()
    }

    /// Says what it shows beyond the checkout's own files, if anything.
    pub fn source(&self) -> Option<String> {
        match &self.branches()[..] {
            [] => None,
            [name] => Some(format!("this includes the work on the branch {name}, which has not landed here")),
            names => Some(format!(
                "this includes the work on the branches {}, which has not landed here",
                names.join(", ")
            )),
        }
    }

    /// The tasks that wait for the owner on account of this run.
    pub fn questions_of(&self, other: &Unlanded) -> Result<Vec<Task>> {
        let versions = other.versions()?;
        let before = other.shared.plan_in(&versions.common)?;
        let now = self.store.with_plan(self.store.absolute(&other.run.record.plan)).read_plan()?;
        let mut tasks = other.shared.plan_in(&versions.theirs)?.into_tasks();
        tasks.retain(|task| {
            matches!(task.state, State::Blocked | State::Review)
                && now.get(&task.id).is_some_and(|now| now.state == task.state)
                && before.get(&task.id).is_none_or(|old| old.state != task.state || old.notes != task.notes)
        });
        Ok(tasks)
    }
}
