//! Arguments, printing and exit codes. Each command has a file.

mod add;
mod context;
mod demo;
mod doctor;
mod entry;
mod footer;
mod init;
mod loop_script;
mod out;
mod plan;
mod run;
mod run_view;
mod status;
mod steer;
mod task;
mod verify;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};

use crate::document::entry::EntryKind;
use crate::error::{Error, Exit, Result};
use crate::store::update::Change;
use add::Kind;
use context::Context;

/// Markdown memory for coding agents, and a loop that cannot be talked into "done"
#[derive(Debug, Parser)]
#[command(name = "ctx", version, disable_version_flag = true, max_term_width = 100, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The context folder [default: CTX_DIR, or the nearest .context]
    #[arg(long, global = true, value_name = "DIR", display_order = 900)]
    context_dir: Option<PathBuf>,
    /// Never use colour
    #[arg(long, global = true, display_order = 901)]
    no_color: bool,
    #[arg(long, global = true, hide = true)]
    allow_outside_cwd: bool,
    /// Print the version
    #[arg(short = 'V', long, short_alias = 'v', action = ArgAction::Version)]
    version: (),
}

#[derive(Debug, Subcommand)]
enum Command {
    Init(init::Init),
    Add(Box<add::Add>),
    /// Tick a task
    #[command(after_help = "Example:\n  ctx complete \"user auth\"")]
    Complete(task::Target),
    /// List, show, note, block, answer or archive tasks
    #[command(subcommand, alias = "tasks", after_help = "Example:\n  ctx task next")]
    Task(task::TaskCommand),
    /// List or add decisions
    #[command(subcommand, alias = "decisions", after_help = "Example:\n  ctx decision list")]
    Decision(entry::EntryCommand),
    /// List or add learnings
    #[command(subcommand, alias = "learnings", after_help = "Example:\n  ctx learning list")]
    Learning(entry::EntryCommand),
    /// List or add conventions
    #[command(subcommand, alias = "conventions", after_help = "Example:\n  ctx convention list")]
    Convention(entry::EntryCommand),
    Status(status::Status),
    Run(Box<run::Run>),
    Plan(plan::Plan),
    Verify(verify::Verify),
    /// Watch a real run, with a scripted agent, in a scratch repository
    #[command(after_help = "Example:\n  ctx demo")]
    Demo,
    Doctor(doctor::Doctor),
    Stop(steer::Stop),
    Pause(steer::Pause),
    /// Let a paused run go on
    #[command(after_help = "Example:\n  ctx resume")]
    Resume,
    Steer(steer::Steer),
    Loop(loop_script::Loop),
    Watch(watch::Watch),
    /// Update the INDEX tables of files made by the Go ctx
    #[command(after_help = "Example:\n  ctx reindex")]
    Reindex,
}

impl Command {
    fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Command::Init(command) => command.run(context),
            Command::Add(command) => command.run(context),
            Command::Complete(target) => target.change(context, Change::Complete),
            Command::Task(command) => command.run(context),
            Command::Decision(command) => command.run(Kind::Decision, context),
            Command::Learning(command) => command.run(Kind::Learning, context),
            Command::Convention(command) => command.run(Kind::Convention, context),
            Command::Status(command) => command.run(context),
            Command::Run(command) => command.run(context),
            Command::Plan(command) => command.run(context),
            Command::Verify(command) => command.run(context),
            Command::Doctor(command) => command.run(context),
            Command::Stop(command) => command.run(context),
            Command::Pause(command) => command.run(context),
            Command::Steer(command) => command.run(context),
            Command::Resume => steer::resume(context),
            Command::Demo => demo::run(),
            Command::Loop(command) => command.run(context),
            Command::Watch(command) => command.run(context),
            Command::Reindex => entry::reindex(context, &EntryKind::ALL),
        }
    }
}

/// Runs the command named by the process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if cli.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    let result = Context::new(cli.context_dir).and_then(|context| cli.command.run(&context));
    let result = result.and_then(|exit| match out::stdout_failure() {
        Some(cause) if exit == Exit::Success && cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::environment(format!("cannot write the output: {cause}")))
        }
        _ => Ok(exit),
    });
    let exit = result.unwrap_or_else(|error| {
        out::error(&error);
        error.exit()
    });
    ExitCode::from(exit.code())
}
