//! Where a change goes, so that it takes effect.

use super::Project;
use super::unlanded::{Unlanded, try_out};
use super::view::View;
use crate::clock::Time;
use crate::document::plan::Plan;
use crate::document::work::Work;
use crate::error::{Kind, Result};
use crate::store::update::{Change, Origin, Secrets, Update};
use crate::store::{Applied, Store, Transaction, task_meant};

#[derive(Clone, Copy)]
pub enum About<'a> {
    /// The task with this id. The change goes wherever that is being worked on, or has been.
    Task(&'a str),
    /// It goes to the one run that has the whole plan, or else to the checkout, from which live runs take it in.
    Addition,
}

pub struct Written<T> {
    pub result: T,
    /// The branches that got the change. The checkout may have got it too.
    pub branches: Vec<String>,
}

impl<T> Written<T> {
    pub fn whereabouts(&self) -> Option<String> {
        let names = self.branches.join(" and on ");
        (!names.is_empty()).then(|| format!("this is on the branch {names}, and comes here with `ctx land`"))
    }
}

enum Place<'a> {
    Checkout(&'a Store),
    Run(&'a Unlanded),
}

impl Place<'_> {
    fn try_out<T>(&self, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<(T, bool)> {
        match self {
            Place::Checkout(store) => try_out(store, edit),
            Place::Run(other) => other.try_out(edit),
        }
    }

    fn transact<T>(&self, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<T> {
        match self {
            Place::Checkout(store) => store.transact(edit),
            Place::Run(other) => other.transact(edit),
        }
    }

    fn branch(&self) -> Option<String> {
        match self {
            Place::Checkout(_) => None,
            Place::Run(other) => Some(other.run.name().to_owned()),
        }
    }
}

impl Project {
    pub fn apply(&self, update: &Update, origin: Origin, secrets: Secrets) -> Result<Written<Applied>> {
        let in_checkout =
            |update| Ok(Written { result: self.checkout.apply(update, origin, secrets)?, branches: Vec::new() });
        // These describe the checkout's own code and session.
        if matches!(update, Update::Document { .. } | Update::Handoff { .. }) || self.unlanded()?.is_empty() {
            return in_checkout(update);
        }
        update.validate(secrets)?;
        let view = self.view()?;
        let Update::Task { query, change } = update else {
            return self.change_in(&view, About::Addition, |transaction| transaction.apply(update, origin));
        };
        let Some(id) = task_meant(&view.store, query, change, origin)? else {
            return Ok(Written { result: view.store.draft().apply(update, origin)?, branches: Vec::new() });
        };
        let update = Update::Task { query: id.clone(), change: change.clone() };
        let is_closed_here = self.checkout.read_plan()?.work_of(&id).is_some_and(is_closed);
        if matches!(change, Change::Edit(_)) && !is_closed_here {
            return self
                .change_in(&view, About::Task(&id), |transaction| revise(transaction, &update, &id, origin));
        }
        self.change_in(&view, About::Task(&id), |transaction| transaction.apply(&update, origin))
    }

    /// For a change that is more than one `Update`.
    pub fn change<T>(&self, about: About, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<Written<T>> {
        self.change_in(&self.view()?, about, edit)
    }

    fn change_in<T>(
        &self,
        view: &View,
        about: About,
        edit: impl Fn(&mut Transaction) -> Result<T>,
    ) -> Result<Written<T>> {
        // One time for all places, so that their versions are equal when they are merged.
        let stamp = Time::now().stamp();
        let edit = |transaction: &mut Transaction| {
            transaction.stamp = stamp.clone();
            edit(transaction)
        };
        let places = match about {
            About::Task(id) => self.places_of_task(view, id)?,
            About::Addition => {
                let (result, is_change) = try_out(&view.store, edit)?;
                if !is_change {
                    return Ok(Written { result, branches: Vec::new() });
                }
                vec![self.place_to_add(view, edit)]
            }
        };
        let mut accepting = Vec::new();
        let mut refusal = None;
        for place in &places {
            match place.try_out(edit) {
                Ok((_, is_change)) => accepting.push((place, is_change)),
                // It may mean nothing there, as an approval where the task is not in review.
                Err(error) if error.kind != Kind::Environment => _ = refusal.get_or_insert(error),
                Err(error) => return Err(error),
            }
        }
        accepting.sort_by_key(|(_, is_change)| !is_change);
        let Some(((first, _), others)) = accepting.split_first() else {
            return match refusal {
                Some(error) => Err(error),
                None => Ok(Written { result: self.checkout.transact(edit)?, branches: Vec::new() }),
            };
        };
        let result = first.transact(edit)?;
        others.iter().try_for_each(|(place, _)| place.transact(edit).map(drop))?;
        if !others.is_empty() {
            self.record_agreements();
        }
        Ok(Written { result, branches: accepting.iter().filter_map(|(place, _)| place.branch()).collect() })
    }

    /// For when the checkout and a branch may have got the same change. If this fails, the worst that follows is a conflict.
    pub fn record_agreements(&self) {
        for other in self.unlanded().unwrap_or_default() {
            _ = other.record_agreement();
        }
    }

    /// The one live run, if it is to do every task of the caller's plan.
    fn sole_run<'a>(&self, view: &'a View) -> Option<&'a Unlanded> {
        let live = self.runs.live().filter(|run| self.checkout.is_project_of(&run.record)).count();
        let other = view.unlanded.iter().find(|other| other.is_at_work())?;
        let record = &other.run.record;
        (live == 1 && record.has_whole_plan && self.checkout.has_plan_of(record)).then_some(other)
    }

    /// What names a task or an entry that only a branch has goes to that branch.
    fn place_to_add<'a, T>(&'a self, view: &'a View, edit: impl Fn(&mut Transaction) -> Result<T>) -> Place<'a> {
        let usual = self.sole_run(view).map(Place::Run).into_iter().chain([Place::Checkout(&self.checkout)]);
        let others = view.unlanded.iter().filter(|other| other.has_own_plan()).map(Place::Run);
        let mut places = usual.chain(others);
        places
            .find(|place| matches!(place.try_out(&edit), Ok((_, true))))
            .unwrap_or(Place::Checkout(&self.checkout))
    }

    fn places_of_task<'a>(&'a self, view: &'a View, id: &str) -> Result<Vec<Place<'a>>> {
        let own = text_of(&self.checkout.read_plan()?, id);
        let mut places = Vec::new();
        let mut is_taken_care_of = false;
        let mut has_own_version = self.checkout.site().open_record()?.is_some();
        for other in view.unlanded.iter().filter(|other| other.has_own_plan()) {
            let versions = other.versions()?;
            let text_in = |files| other.store_with(&versions.own, files).read_plan().map(|plan| text_of(&plan, id));
            let theirs = text_in(&versions.theirs)?;
            let common = text_in(&versions.common).unwrap_or_default();
            if theirs.is_none() || (theirs == common && !other.is_at_work()) {
                continue;
            }
            places.push(Place::Run(other));
            is_taken_care_of |= theirs != common || self.sole_run(view).is_some();
            has_own_version |= own != common;
        }
        if own.is_some() && (has_own_version || !is_taken_care_of) {
            places.push(Place::Checkout(&self.checkout));
        }
        Ok(places)
    }
}

fn text_of(plan: &Plan, id: &str) -> Option<String> {
    plan.get(id).map(|task| plan.own_text(task).replace('\r', "").trim_end().to_owned())
}

fn is_closed(work: Work) -> bool {
    work.task.state.is_closed()
}

/// A task that a run has closed, and that has not landed, is open again once it asks for something else.
fn revise(transaction: &mut Transaction, update: &Update, id: &str, origin: Origin) -> Result<Applied> {
    let terms = |transaction: &mut Transaction| -> Result<_> {
        let plan = transaction.plan_to_add_to()?;
        Ok(plan.work_of(id).filter(|work| is_closed(*work)).map(Work::terms))
    };
    let before = terms(transaction)?;
    let applied = transaction.apply(update, origin)?;
    if terms(transaction)? == before {
        return Ok(applied);
    }
    transaction.apply(&Update::Task { query: id.to_owned(), change: Change::Reopen }, origin)
}
