//! The files in `templates/`, embedded at build time.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::secret;

macro_rules! embed {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../templates/", $name)))),*] };
}

const TEMPLATES: &[(&str, &str)] = &embed![
    "context/ARCHITECTURE.md",
    "context/CONSTITUTION.md",
    "context/CONVENTIONS.md",
    "context/DECISIONS.md",
    "context/LEARNINGS.md",
    "context/STATUS.md",
    "context/TASKS.md",
    "context/config.toml",
    "IMPLEMENTATION_PLAN.md",
    "PROMPT-interactive.md",
    "PROMPT-loop.md",
    "github.graphql",
    "instructions.md",
    "loop.sh.j2",
    "tags.md",
    "report/fleet.md",
    "report/judge.html",
    "report/pull-request.md",
    "report/report.css",
    "report/report.html",
    "report/report.txt",
    "report/shared.css",
    "skills/grill-me.md",
    "skills/work-on-milestone.md",
    "skills/wrap-up.md",
    "demo/agent.sh",
    "demo/test.sh",
    "run/ctx_results.py",
    "run/handoff.md",
    "run/judge.md",
    "run/planner.md",
    "run/prompt.md",
    "run/results.cjs",
    "run/results.rb",
    "run/sitecustomize.py",
    "run/summary.md",
    "run/tester.md",
    "ui/icon.svg",
    "ui/memory.html",
    "ui/page.css",
    "ui/page.html",
    "ui/page.js",
    "ui/plan.html",
    "ui/review.html",
    "ui/runs.html",
];

/// A template as it is written.
pub fn source(name: &str) -> Option<&'static str> {
    TEMPLATES.iter().find(|(known, _)| *known == name).map(|(_, source)| *source)
}

/// For a page that is committed or passed on.
pub fn render_redacted(name: &str, values: Value) -> Result<String> {
    render(name, secret::in_json(values, secret::redact))
}

/// Values are escaped in a template whose name ends in `.html`.
pub fn render(name: &str, values: impl Serialize) -> Result<String> {
    let render = || {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_loader(|name| Ok(source(name).map(str::to_owned)));
        environment.get_template(name)?.render(Serde(&values))
    };
    render().map_err(|cause| Error::environment(format!("the built-in template {name} is broken: {cause}")))
}
