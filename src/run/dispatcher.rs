//! The dispatcher asks the policy for the next steps, and has the site carry them out, until the run ends.

use super::handoff::warn_if_failed;
use super::policy::{self, Step, TaskRun, View};
use super::recorder::Recorder;
use super::rivals::Rivals;
use super::site::Site;
use super::tasks::says_no_change;
use super::{land, on_stop};
use crate::clock::Time;
use crate::document::queue::{Queue, Standing};
use crate::document::task::{CHECK_BROKEN, REVIEW_TITLE, State, TESTS_BROKEN, Task};
use crate::error::{Kind, Result};
use crate::journal::{Event, Finish, RunOutcome, markdown};
use crate::store::site::{Request, Stage, not_followed};

pub struct Dispatcher<'a> {
    recorder: Recorder<'a>,
    site: Box<dyn Site>,
    rivals: Rivals,
}

impl<'a> Dispatcher<'a> {
    pub fn new(recorder: Recorder<'a>, site: impl Site + 'static) -> Self {
        Dispatcher { recorder, site: Box::new(site), rivals: Rivals::default() }
    }

    pub fn recorder(&self) -> &Recorder<'a> {
        &self.recorder
    }

    /// Whatever happens, the run ends with a handoff.
    pub fn run(mut self) -> Finish {
        let (outcome, reason) = loop {
            match self.dispatch() {
                Ok(None) => {}
                Ok(Some(ending)) => break ending,
                Err(error) if error.kind == Kind::Stopped => {
                    break self.recorder.halt().unwrap_or((RunOutcome::Stopped, policy::STOP_ASKED.into()));
                }
                Err(error) => break (RunOutcome::of_error(&error), error.with_hint_inline()),
            }
        };
        self.finish(outcome, reason)
    }

    /// Returns how the run ends, once it does.
    fn dispatch(&mut self) -> Result<Option<(RunOutcome, String)>> {
        self.recorder.require_recorded()?;
        let (mut queue, running) = self.site.survey(&mut self.recorder)?;
        self.rivals.survey(&mut self.recorder, &mut queue, &running)?;
        for step in policy::next(self.recorder.state(), &self.view(&queue, running)?) {
            log::debug!("next step: {step:?}");
            if let Step::Stop(outcome, reason) = step {
                return Ok(Some((outcome, reason)));
            }
            if let Step::Start(id) = &step
                && !self.rivals.claim(&mut self.recorder, &queue, id)?
            {
                break;
            }
            self.site.begin(&mut self.recorder, &step, &queue)?;
        }
        Ok(None)
    }

    fn view(&self, queue: &Queue, running: Vec<Step>) -> Result<View> {
        let settings = self.recorder.settings();
        let control = self.recorder.control();
        let has_tasks = settings.goal.is_none();
        let in_file = |task: &TaskRun| {
            queue.plan.get(&task.id).map(|found| (task.id.clone(), (found.state, queue.is_ready(found))))
        };
        let mut others = self.site.others();
        let taken = |task: &TaskRun| Some((task.id.clone(), self.rivals.why_taken(&task.id)?.clone()));
        others.lost.extend(self.recorder.state().tasks().filter_map(taken));
        Ok(View {
            standing: if has_tasks && !only_awaits_gate(queue) {
                settings.store.standing(queue)?
            } else {
                Standing::Finished
            },
            ready: self.recorder.startable(queue, &others),
            in_file: self.recorder.state().tasks().filter_map(in_file).collect(),
            bare_parents: queue
                .tasks()
                .filter(|task| has_tasks && queue.is_bare_parent(task))
                .map(|task| task.id.clone().into())
                .collect(),
            has_unchanged_claims: queue.tasks().any(|task| says_no_change(queue.plan.work(task))),
            has_unreviewed_work: queue.plan.tasks.iter().any(is_held_for_the_whole),
            running,
            others,
            now: Time::now(),
            halt: self.recorder.halt(),
            is_stop_asked: control.is_asked(Request::Stop),
            is_pause_asked: control.is_asked(Request::Pause),
        })
    }

    /// `Finished` is always the last event.
    fn finish(mut self, outcome: RunOutcome, reason: String) -> Finish {
        let recorder = &mut self.recorder;
        let settings = recorder.settings();
        let mut finish = Finish {
            outcome,
            iterations: recorder.state().iterations(),
            exit: outcome.exit().code(),
            reason,
            resumable: true,
            usage: recorder.state().spending().usage(),
            left: Vec::new(),
            uncommitted: Vec::new(),
            incomplete: false,
            landed_on: None,
            not_landed: Vec::new(),
            has_landed_tasks: false,
        };
        self.site.finish(recorder, &mut finish);
        for task in &mut finish.left {
            let Some(why) = self.rivals.why_taken(&task.id.clone().into()) else { continue };
            task.reason = Some(why.clone());
            if outcome == RunOutcome::Blocked {
                finish.reason = "what is left needs a person, or is another run's".into();
            }
        }
        land::at_end::land(settings, &mut finish, recorder.reporter());
        let steering = return_steering(recorder, finish.resumable);
        warn_if_failed(recorder, steering);

        recorder.emit(None, Event::Finished(Box::new(finish.clone())));
        if !finish.resumable && recorder.require_recorded().is_ok() {
            // If this fails, the next run resumes one that has nothing left to do.
            _ = settings.site().change(|record| record.stage = Stage::Ended);
            self.site.close(recorder);
        }
        // Last, so that a `ctx report` in it finds the run ended.
        let page = markdown::page(recorder.summary()).unwrap_or_else(|error| error.message);
        let run = Some((&*recorder.run().id, finish.iterations));
        if let Some(problem) = on_stop::announce(settings, (outcome, finish.exit, &finish.reason), run, &page) {
            recorder.notice(&problem);
        }
        finish
    }
}

/// A message is for this run. If that will not go on, the owner is told that no agent acted on it.
fn return_steering(recorder: &mut Recorder, is_resumable: bool) -> Result<()> {
    if recorder.settings().every.is_none() {
        recorder.take_steering()?;
    }
    if !is_resumable {
        recorder.state().steering().iter().for_each(|text| recorder.warn(not_followed(text)));
    }
    Ok(())
}

/// Then all that is left is to make the gate pass.
fn only_awaits_gate(queue: &Queue) -> bool {
    let mut left = queue.tasks().filter(|task| !task.state.is_finished() && queue.is_wanted(task)).peekable();
    left.peek().is_some() && left.all(|task| queue.plan.work(task).boxes().any(Task::awaits_gate))
}

fn is_held_for_the_whole(task: &Task) -> bool {
    let is_by_verdict = |why: &str| why.starts_with(CHECK_BROKEN) || why.starts_with(TESTS_BROKEN);
    task.state == State::Review && (task.title == REVIEW_TITLE || task.reviews().next().is_some_and(is_by_verdict))
}
