//! `ctx run --dry-run`

use serde_json::json;

use super::{out, run_lines};
use crate::error::{Exit, Result};
use crate::journal::Unfinished;
use crate::run::preview;
use crate::settings::Settings;
use crate::text::{some_of, without_tags};

pub fn show(settings: &Settings, json: bool) -> Result<Exit> {
    let preview = preview::preview(settings)?;
    if json {
        out::json(&json!({
            "event": "dry_run",
            "start": preview.start,
            "order": preview.waves.concat(),
            "waves": preview.waves,
            "test_side": preview.test_side,
            "remarks": preview.remarks,
            "prompt": preview.prompt,
        }));
        return Ok(Exit::Success);
    }
    run_lines::describe_start(&preview.start)
        .into_iter()
        .chain([run_lines::line(
            out::STRONG,
            "tests",
            if preview.test_side.is_empty() { "none found".into() } else { some_of(&preview.test_side, 30) },
        )])
        .chain(preview.remarks.iter().filter_map(run_lines::describe_remark))
        .for_each(|line| line.print());
    let describe = |task: &Unfinished, why: Option<&String>| {
        let why = why.map(|why| format!(" (not ready: {why})")).unwrap_or_default();
        without_tags(&format!("  {}  {}{why}", task.id, task.title))
    };
    let tasks = &preview.start.tasks;
    let has_waves = preview.start.jobs > Some(1);
    out::labelled(out::STRONG, "\nQueue", "");
    for (number, wave) in preview.waves.iter().enumerate() {
        out::lines(has_waves.then(|| format!(" wave {}", number + 1)));
        out::lines(
            wave.iter().filter_map(|id| tasks.iter().find(|task| task.id == *id)).map(|task| describe(task, None)),
        );
    }
    let order = preview.waves.concat();
    let later: Vec<_> = tasks.iter().filter(|task| !order.contains(&task.id)).collect();
    out::lines((has_waves && !later.is_empty()).then(|| " later".into()));
    out::lines(later.iter().map(|task| describe(task, task.reason.as_ref())));
    if let Some(prompt) = preview.prompt {
        out::labelled(out::STRONG, "\nFirst prompt", "");
        out::lines(prompt.lines().map(|line| without_tags(&format!("  | {line}"))));
    }
    Ok(Exit::Success)
}
