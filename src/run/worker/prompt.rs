//! The prompt of one iteration. What changes least comes first, so that prompt caches hit.

use serde_json::json;

use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::error::Result;
use crate::journal::{Failure, FailureKind};
use crate::recall::packet::{Material, Subject};
use crate::run::checkout::ProtectedPaths;
use crate::run::policy::{Assignment, Gate, TaskRun};
use crate::settings::Settings;
use crate::template;
use crate::text::{code_span, fenced, some_paths};

pub const REPAIR_TITLE: &str = "Make the final checks pass";

pub fn render(
    settings: &Settings,
    own_prompt: &str,
    protected: &ProtectedPaths,
    queue: &Queue,
    assignment: &Assignment,
) -> Result<String> {
    let current = &assignment.task;
    let task = queue.plan.get(&current.id);
    let until =
        settings.until.iter().map(|until| format!("\n\nThe run ends when this passes: {}", code_span(until)));
    let goal: String = std::iter::once(settings.goal.clone().unwrap_or(REPAIR_TITLE.into())).chain(until).collect();
    let subject = task.map_or(Subject::Words(&goal), |task| Subject::Task(queue, task));
    let (packet, _) =
        Material::gather(&settings.store, settings.global.as_ref(), &subject)?.markdown(settings.token_budget);
    let show = |failure: &Failure| {
        let output = Some(&failure.output).filter(|output| !output.is_empty()).map(|output| fenced(output));
        json!({ "summary": failure.summary, "output": output.unwrap_or_default() })
    };
    let end_failure = if task.is_none() { assignment.end_failure.as_ref() } else { None };
    let failure = current.last_failure.as_ref();
    template::render(
        "run/prompt.md",
        json!({
            "own_prompt": own_prompt,
            "dir": settings.store.name(&settings.store.dir),
            "gate": settings.gate.as_deref().map(code_span),
            "requires_proof": settings.requires_proof(),
        "protected": protected.description.join(", "),
            "packet": packet.trim_end(),
            "gate_output": match &assignment.gate {
                Gate::AlreadyFailing(output) if task.is_some() => Some(fenced(output)),
                _ => None,
            },
            "end_failure": end_failure.map(show),
            "comments": task.map(Task::rejections).unwrap_or_default(),
            "rejected_work": (!assignment.rejected_work.is_empty()).then(|| fenced(&assignment.rejected_work)),
            "independent_tests": some_paths(&assignment.independent_tests, 20),
        "attempt": current.attempts + 1,
            "failure": failure.map(show),
            "abnormal_exit": current.last_abnormal_exit.as_ref().filter(|_| failure.is_none_or(|failure| failure.kind != FailureKind::Agent)),
            "interrupted": current.was_interrupted,
            "branch": settings.branch,
            "has_company": settings.jobs > Some(1),
            "clash": current.clash.as_ref().map(show),
            "carried": assignment.carried.as_ref().map(|(diff, conflicts)| json!({ "diff": fenced(diff), "conflicts": conflicts })),
            "steering": assignment.steering,
        }),
    )
}

pub fn for_tester(settings: &Settings, queue: &Queue, current: &TaskRun) -> Result<String> {
    let subject =
        queue.plan.get(&current.id).map_or(Subject::Words(&current.title), |task| Subject::Task(queue, task));
    let (packet, _) =
        Material::gather(&settings.store, settings.global.as_ref(), &subject)?.markdown(settings.token_budget);
    let values = json!({ "gate": settings.gate.as_deref().map(code_span), "packet": packet.trim_end() });
    template::render("run/tester.md", values)
}
