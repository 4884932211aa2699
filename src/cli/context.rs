//! What every command starts from: the directory, the global flags and the environment.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;

use super::out;
use crate::error::{During, Error, Result};
use crate::project::{Project, View};
use crate::protocol::MAX_TAG_BYTES;
use crate::store::home::Home;
use crate::store::update::{Origin, Secrets};
use crate::store::{Location, Store};

/// A variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn shown(view: View) -> Store {
    if let Some(source) = view.source() {
        out::diagnostic(out::FAINT, "ctx: ", source);
    }
    if view.hides_claims {
        out::warning(CLAIMS_HIDDEN);
    }
    view.store
}

pub const CLAIMS_HIDDEN: &str =
    "a tick in the task file is not shown, since no run has verified it; `ctx complete ID` makes it yours";

pub struct Context {
    pub location: Location,
}

impl Context {
    pub fn new(context_dir: Option<PathBuf>) -> Result<Context> {
        let cwd = std::env::current_dir().during("find", Path::new("the current directory"))?;
        let context_dir = context_dir.or_else(|| variable("CTX_DIR").map(PathBuf::from));
        Ok(Context { location: Location { cwd, context_dir, plan: variable("CTX_PLAN").map(PathBuf::from) } })
    }

    pub fn project(&self, plan: &PlanArg) -> Result<Project> {
        self.project_of(self.with(plan).open()?)
    }

    pub fn project_of(&self, checkout: Store) -> Result<Project> {
        Project::open(checkout, self.origin() == Origin::Agent)
    }

    /// The tasks and the memory, for reading. Says what that shows beyond the files here.
    pub fn view(&self, plan: &PlanArg) -> Result<Store> {
        Ok(shown(self.project(plan)?.view()?))
    }

    pub fn with(&self, plan: &PlanArg) -> Location {
        Location { plan: plan.plan.clone().or_else(|| self.location.plan.clone()), ..self.location.clone() }
    }

    /// Where the personal store is: `CTX_HOME`, or `ctx` in the XDG data directory.
    pub fn home(&self) -> Result<Home> {
        let data = variable("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let data = data.or_else(|| variable("HOME").map(|home| Path::new(&home).join(".local/share")));
        let dir =
            variable("CTX_HOME").map(|dir| self.location.resolve(dir.as_ref())).or(data.map(|dir| dir.join("ctx")));
        dir.map(|dir| Home { dir })
            .ok_or(Error::environment("there is no place for the personal store").hint("set HOME or CTX_HOME"))
    }

    pub fn global_store(&self) -> Option<Store> {
        self.home().ok()?.existing_store()
    }

    /// The flag, then the environment, then the settings.
    pub fn token_budget(&self, flag: Option<usize>, store: &Store) -> Result<usize> {
        let parse = |text: String| {
            text.trim()
                .parse()
                .map_err(|_| Error::usage(format!("CTX_TOKEN_BUDGET is `{text}`, which is not a number")))
        };
        let from_environment = variable("CTX_TOKEN_BUDGET").filter(|_| flag.is_none()).map(parse).transpose()?;
        Ok(flag.or(from_environment).or(store.config.token_budget).unwrap_or(crate::recall::packet::DEFAULT_BUDGET))
    }

    /// Whose word a command is. A run marks the environment of everything that it starts.
    pub fn origin(&self) -> Origin {
        if crate::run::env::is_inside_run() { Origin::Agent } else { Origin::Owner }
    }
}

#[derive(Debug, Clone, Default, Args)]
pub struct PlanArg {
    /// Use this checkbox file in place of TASKS.md
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct JsonArg {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Clone, Copy, Default, Args)]
pub struct ForceArg {
    /// Store text even if it looks like a secret
    #[arg(long)]
    force: bool,
}

impl ForceArg {
    pub fn secrets(self) -> Secrets {
        if self.force { Secrets::Allow } else { Secrets::RefuseUnforced }
    }
}

/// Text from the arguments, else a file, else stdin unless that is a terminal.
pub fn text_from(words: &[String], file: Option<&Path>) -> Result<String> {
    match (words, file) {
        ([_, ..], Some(_)) => Err(Error::usage("the text was given both as an argument and with --file")),
        ([], Some(path)) if path != Path::new("-") => {
            read_text(std::fs::File::open(path).during("read", path)?, path)
        }
        ([], None) if std::io::stdin().is_terminal() => {
            Err(Error::usage("no text was given").hint("give it as an argument, in quotes"))
        }
        ([], _) => read_text(std::io::stdin(), Path::new("stdin")),
        ([dash], _) if dash == "-" => read_text(std::io::stdin(), Path::new("stdin")),
        _ => Ok(words.join(" ")),
    }
}

fn read_text(source: impl std::io::Read, name: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut source.take(MAX_TAG_BYTES as u64 + 1), &mut bytes).during("read", name)?;
    if bytes.len() > MAX_TAG_BYTES {
        return Err("it exceeds the limit of 1 MiB for one entry").during("take", name);
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text").during("read", name)
}
