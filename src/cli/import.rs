//! `ctx import`

use std::path::{Path, PathBuf};

use clap::Args;

use super::context::{Context, ForceArg, JsonArg, PlanArg};
use super::{add, next_step, out};
use crate::document::lines::{content_start, without_comments};
use crate::document::plan::Plan;
use crate::document::splice::Splices;
use crate::document::task::State;
use crate::error::{During, Error, Exit, Result};
use crate::import::{self, KNOWN_FORMS, Tracker};
use crate::store::update::{Origin, Update};
use crate::store::{Store, file};
use crate::text::{count, shell_word};

/// Bring in the tasks of another plan or tracker
///
/// It reads Markdown with boxes, prd.json, task-master's tasks.json, beads' issues.jsonl, a Backlog.md folder, and
/// the JSON of `gh issue list`. Links, order, state and descriptions are kept, and what is left out is named.
/// Importing again adds what is new, and takes over what the tracker has changed since.
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  ctx import prd.json\n  gh issue list --limit 1000 --json number,title,body,state,url | ctx import -"
)]
pub struct Import {
    /// A file or folder, or - for stdin
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Let the checks in a Markdown file run without your approval of each
    #[arg(long)]
    trust_checks: bool,
    /// Say how many would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project(&self.plan)?;
        let store = project.view()?.store;
        let name = if self.is_stdin() { "stdin".into() } else { self.file.display().to_string() };
        let is_trusted = self.trust_checks && context.origin() == Origin::Owner;
        let holds_checks = store.config.confirm_imported_checks.unwrap_or(true) && !is_trusted;
        let (update, remarks) = self.read(&store, &name, holds_checks)?;
        let mut applied;
        if self.dry_run {
            update.validate(self.force.secrets())?;
            applied = store.draft().apply(&update, context.origin())?;
            applied.title.push_str(" (dry run)");
        } else {
            applied = add::apply(context, &project, &update, self.force.secrets())?;
        }
        add::report(&applied, self.json);
        remarks.iter().for_each(|remark| out::warning(format!("{name}: {remark}")));
        let store = project.view()?.store;
        store.queue(None).iter().flat_map(|queue| store.plan_warnings(queue)).for_each(out::warning);
        next_step::after(&update, context, &project, self.json);
        Ok(Exit::Success)
    }

    fn is_stdin(&self) -> bool {
        self.file == Path::new("-")
    }

    fn read(&self, store: &Store, name: &str, holds_checks: bool) -> Result<(Update, Vec<String>)> {
        let none = || Error::refused(format!("no tasks found in {name}")).hint(KNOWN_FORMS);
        let sync = |tracker: Result<Tracker>| {
            let Tracker { source, tasks, remarks } =
                tracker.map_err(|error| Error { message: format!("{name}: {}", error.message), ..error })?;
            if tasks.is_empty() { Err(none()) } else { Ok((Update::Sync { source, tasks }, remarks)) }
        };
        if self.file.is_dir() {
            return sync(import::read_folder(&self.file, |path| store.name(path)));
        }
        let text = match self.is_stdin() {
            true if std::io::IsTerminal::is_terminal(&std::io::stdin()) => {
                return Err(Error::usage("no file was named").hint(KNOWN_FORMS));
            }
            true => std::io::read_to_string(std::io::stdin()).during("read", Path::new(name))?,
            false => file::read_required(&self.file)?,
        };
        let text = &text[content_start(&text)..];
        if import::is_json(text) {
            let path = if self.is_stdin() { None } else { self.file.canonicalize().ok() };
            return sync(import::read_json(text, path.map(|path| store.name(&path))));
        }
        let dialect = store.dialect_of(&std::path::absolute(&self.file).during("read", &self.file)?);
        let plan = Plan::parse_as(text.to_owned(), dialect)
            .and_then(|plan| plan.require_all_visible().map(|()| plan))
            .map_err(|error| error.in_file(name))?;
        if plan.tasks.is_empty() {
            return Err(none());
        }
        // Outside Kiro's folder, its mark for "in progress" would mean "skipped".
        let mut marks = Splices::new(&plan.text);
        for task in plan
            .tasks
            .iter()
            .filter(|task| task.state == State::InProgress && &text[task.layout.mark.clone()] == "-")
        {
            marks.replace(task.layout.mark.clone(), "~");
        }
        Ok((Update::Import { markdown: marks.apply(), holds_checks }, remarks_on(&plan, name, holds_checks)))
    }
}

fn remarks_on(plan: &Plan, name: &str, holds_checks: bool) -> Vec<String> {
    let mut remarks: Vec<_> =
        plan.unread.iter().take(5).map(|(line, why)| format!("line {line} is not read: {why}")).collect();
    let checks = plan.tasks.iter().filter(|task| task.check.is_some()).count();
    remarks.extend((checks > 0).then(|| match holds_checks {
        true => format!("it holds {}. A new task with one waits for `ctx task approve ID`", count(checks, "check")),
        false => format!("it holds {}, which `ctx run` will execute; read them first", count(checks, "check")),
    }));
    let mut rest = Splices::new(&plan.text);
    let tasks = plan.tasks.iter().filter(|task| task.parent.is_none()).map(|task| &task.layout.block);
    for range in tasks.chain(plan.outline.headings.iter().map(|heading| &heading.range)) {
        rest.replace(range.clone(), "");
    }
    let has_prose = without_comments(&rest.apply()).contains(char::is_alphanumeric);
    if has_prose || plan.tasks.iter().any(|task| task.is_optional || task.step_of.is_some()) {
        remarks.push(format!(
            "only its boxes are taken, without the text, gates and conventions around them. `ctx run --plan {}` works on it as it is",
            shell_word(name)
        ));
    }
    remarks
}
