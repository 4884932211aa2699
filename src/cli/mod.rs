//! Arguments, printing and exit codes. Each command has a file.

mod add;
mod agent;
mod archive;
mod context;
mod debug_log;
mod demo;
mod detach;
mod doctor;
mod drift;
mod drop;
mod entry;
mod find_task;
mod follow;
mod footer;
mod help;
mod import;
mod init;
mod land;
mod load;
mod loop_script;
mod mcp;
mod next_step;
mod out;
mod plan;
mod pr;
mod projects;
mod remote;
mod report;
mod review;
mod review_text;
mod run;
mod run_args;
mod run_lines;
mod run_preview;
mod run_view;
mod search;
mod session;
mod setup;
mod status;
mod status_runs;
mod steer;
mod task;
mod terminal;
mod ui;
mod verify;
mod verify_branch;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use add::Kind;
use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use context::Context;

use crate::document::entry::EntryKind;
use crate::error::{Error, Exit, Result};
use crate::store::update::Change;

/// Markdown memory for coding agents, and a loop that cannot be talked into "done"
#[derive(Debug, Parser)]
#[command(name = "ctx", version, disable_version_flag = true, max_term_width = 100, args_override_self = true)]
#[command(override_help = help::OVERVIEW, arg_required_else_help = true)]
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
#[command(defer = true)]
enum Command {
    Init(init::Init),
    Add(Box<add::Add>),
    /// Tick a task
    #[command(after_help = "Example:\n  ctx complete \"user auth\"")]
    Complete(task::Target),
    /// List, change, answer, approve, send back or drop tasks
    #[command(subcommand, alias = "tasks", after_help = "Example: ctx task next")]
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
    Demo(demo::Demo),
    Doctor(doctor::Doctor),
    Stop(steer::Stop),
    Pause(steer::Pause),
    Resume(steer::Resume),
    Steer(steer::Steer),
    Loop(loop_script::Loop),
    Watch(watch::Watch),
    /// Update the INDEX tables of files made by the Go ctx
    #[command(after_help = "Example:\n  ctx reindex")]
    Reindex,
    Import(import::Import),
    Search(search::Search),
    Show(search::Show),
    Agent(agent::Agent),
    Load(load::Load),
    Drift(drift::Drift),
    #[command(hide = true)]
    Sync(drift::Drift),
    /// Move finished tasks and superseded entries to archive/
    #[command(after_help = "Example:\n  ctx compact --dry-run")]
    Compact(archive::Archive),
    Review(review::Review),
    Ui(ui::Ui),
    Report(report::Report),
    Land(land::Land),
    Pr(pr::Pr),
    /// List, show or prune runs, and save a handoff
    #[command(subcommand, after_help = "Example:\n  ctx session list")]
    Session(session::SessionCommand),
    #[command(alias = "hook")]
    Setup(setup::Setup),
    #[command(hide = true)]
    MergeDriver(setup::MergeDriver),
    /// Serve the memory over the Model Context Protocol
    #[command(subcommand, after_help = "Example:\n  ctx mcp serve")]
    Mcp(mcp::McpCommand),
    Projects(projects::Projects),
    /// Sync your personal store, which `ctx add --global` writes to
    #[command(subcommand, after_help = "Example:\n  ctx global sync")]
    Global(projects::GlobalCommand),
    /// Print a completion script
    #[command(after_help = "Example:\n  source <(ctx completion bash)")]
    Completion {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    #[command(after_help = "Example:\n  ctx man ~/.local/share/man/man1")]
    Man {
        /// A folder for all the pages [default: print ctx.1]
        folder: Option<PathBuf>,
    },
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
            Command::Resume(command) => command.run(context),
            Command::Demo(command) => command.run(),
            Command::Import(command) => command.run(context),
            Command::Search(command) => command.run(context),
            Command::Show(command) => command.run(context),
            Command::Agent(command) => command.run(context),
            Command::Load(command) => command.run(context),
            Command::Review(command) => command.run(context),
            Command::Ui(command) => command.run(context),
            Command::Report(command) => command.run(context),
            Command::Land(command) => command.run(context),
            Command::Pr(command) => command.run(context),
            Command::Session(command) => command.run(context),
            Command::Setup(command) => command.run(context),
            Command::Mcp(command) => command.run(context),
            Command::Projects(command) => command.run(context),
            Command::Global(command) => command.run(context),
            Command::Drift(command) => command.run(context, None),
            Command::Sync(command) => command.run(context, Some(crate::drift::Kind::UndocumentedFolder)),
            Command::Compact(command) => command.compact(context),
            Command::MergeDriver(command) => command.run(),
            Command::Completion { shell } => help::completion(shell, Cli::command()),
            Command::Man { folder } => help::man(folder.as_deref(), Cli::command()),
            Command::Loop(command) => command.run(context),
            Command::Watch(command) => command.run(context),
            Command::Reindex => entry::reindex(context, &EntryKind::ALL),
        }
    }
}

/// Runs the command named by the process's arguments.
pub fn main() -> ExitCode {
    crate::process::supervisor::resume_if_restarted();
    crate::process::heap::return_large_blocks();
    let arguments: Vec<_> = std::env::args_os().collect();
    let cli = match (Cli::try_parse_from(&arguments), help::left_out(&arguments)) {
        (Ok(cli), _) => cli,
        (Err(_), Some(error)) => {
            out::error(&error);
            return ExitCode::from(error.exit().code());
        }
        (Err(error), None) => error.exit(),
    };
    if cli.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    let context = debug_log::start().and_then(|()| Context::new(cli.context_dir));
    let result = context.and_then(|context| cli.command.run(&context));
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
