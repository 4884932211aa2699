//! What the jobs in one worktree may reach. `docs/guarantees.md` says the same for users.

mod home;
mod repositories;
mod sweep;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use sweep::Sweep;

use crate::agent::session::Agent;
use crate::agent::tool::Tool;
use crate::error::{Error, Result};
use crate::git::Git;
use crate::journal::{Role, RunDir};
use crate::process::capture::Capture;
use crate::process::sandbox::{Access, Sandbox};
use crate::process::{Ending, Flow, Job, ProcessEvent, Program, shell};
use crate::settings::Settings;
use crate::store::config::SandboxOptions;
use crate::store::{SAVED, Store, file};
use crate::text::excerpt;

/// Each is a mount. Any further ones are guarded as they are without a sandbox.
const MOST_PROTECTED: usize = 300;

/// The default, unless the owner has said yes or no.
pub fn use_if_possible(settings: &mut Settings) {
    let options = settings.sandbox_options();
    if options.is_on() || settings.sandbox == Some(false) {
        return;
    }
    let why = if !settings.has_only_known_agents() {
        "ctx cannot know what your agent's command needs; --sandbox gives it one"
    } else if require(&options, &settings.store.root).is_err() {
        "bubblewrap does not work here; `ctx doctor` says why"
    } else {
        settings.store.config.sandbox = Some(true);
        return;
    };
    settings.remarks.push(format!("there is no sandbox, since {why}"));
}

pub fn require_if_on(settings: &Settings) -> Result<()> {
    let options = settings.sandbox_options();
    if options.is_on() { require(&options, &settings.store.root) } else { Ok(()) }
}

/// Fails unless a program can be run in it.
pub fn require(options: &SandboxOptions, folder: &Path) -> Result<()> {
    let mut named = options.sandbox_read.iter().chain(&options.sandbox_write);
    if let Some(path) = named.find(|path| !home::resolve(path, folder).exists()) {
        return Err(Error::usage(format!("the sandbox cannot let in {path}, which does not exist")));
    }
    if options.sandbox_cmd.is_none() && shell::find_program("bwrap", folder).is_none() {
        let hint = match cfg!(target_os = "linux") {
            true => {
                "install it, as with `apt install bubblewrap` or `dnf install bubblewrap`, or give --sandbox-cmd"
            }
            false => "it runs only on Linux; give your own wrapper with --sandbox-cmd",
        };
        return Err(Error::environment("--sandbox needs bubblewrap (bwrap), which is not on PATH").hint(hint));
    }
    let mut sandbox = base(options);
    sandbox.reveal(folder);
    let trial = Job::new(Program::Shell("echo inside".into()), folder, "sandbox", Duration::from_secs(300));
    let mut output = Capture::new(2000, 2000);
    let ending = Job { sandbox: Some(sandbox), ..trial }.run(&mut |event| {
        if let ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) = event {
            output.push(bytes);
        }
        Flow::Continue
    })?;
    if ending == Ending::Exited(0) && output.text().contains("inside") {
        return Ok(());
    }
    let hint = match options.sandbox_cmd {
        Some(_) => "--sandbox-cmd must run the command that it gets as its arguments",
        None => {
            "allow user namespaces for bwrap: on Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; \
            in a container, run it with --privileged, or leave out --sandbox if the container is your sandbox"
        }
    };
    Err(Error::environment(format!("the sandbox does not start: {}", excerpt(&output.text(), 400))).hint(hint))
}

/// What holds for every job, in any project.
fn base(options: &SandboxOptions) -> Sandbox {
    let mut sandbox = Sandbox::default();
    sandbox.wrapper = options.sandbox_cmd.clone();
    sandbox.is_offline = options.sandbox_offline;
    sandbox.variables = options.sandbox_env.clone();
    // The sockets of ssh-agent, gpg, Docker, D-Bus and tmux are in these.
    let named =
        ["TMPDIR", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    for path in ["/tmp", "/var/tmp", "/run", "/var/run"].map(PathBuf::from).into_iter().chain(named) {
        sandbox.set(path, Access::Hidden);
    }
    home::confine(&mut sandbox);
    let programs = std::env::var_os("PATH").unwrap_or_default();
    let needed =
        ["/etc/resolv.conf", "/run/current-system"].map(PathBuf::from).into_iter().chain(std::env::current_exe());
    needed.chain(std::env::split_paths(&programs)).for_each(|path| sandbox.reveal(&path));
    sandbox
}

/// With what the owner lets in, by paths from `root`.
fn of_project(options: &SandboxOptions, root: &Path) -> Sandbox {
    let mut sandbox = base(options);
    for (paths, access) in [(&options.sandbox_read, Access::Read), (&options.sandbox_write, Access::Write)] {
        paths.iter().for_each(|path| sandbox.set(home::resolve(path, root), access.clone()));
    }
    sandbox
}

/// For a job in the owner's own folder, which gets this `access` to it, and none to write to git or the memory.
pub fn of_checkout(store: &Store, access: Access) -> Result<Option<Sandbox>> {
    let options = store.config.sandbox_options();
    if options.is_off() {
        return Ok(None);
    }
    require(&options, &store.root)?;
    let mut sandbox = of_project(&options, &store.root);
    let git = Git::open(&store.root).ok();
    let top = git.as_ref().map_or(&store.root, |git| &git.top);
    sandbox.set(top, access);
    for path in git.iter().flat_map(|git| &git.dirs).chain([&top.join(".git"), &store.dir]) {
        sandbox.set(path, Access::Read);
    }
    Ok(Some(sandbox))
}

/// For the checks in a worktree. `settings` are the worktree's, and `owners` is the checkout that the run started in.
pub fn of_worktree<'a>(
    settings: &Settings,
    (git, owners): (&Git, &Git),
    run: &RunDir,
    protected: impl Iterator<Item = &'a PathBuf>,
) -> Result<Option<Sandbox>> {
    let options = settings.sandbox_options();
    if options.is_off() {
        return Ok(None);
    }
    let mut sandbox = of_project(&options, &settings.store.moved(&git.top, &owners.top).root);
    sandbox.reveal(&owners.top);
    sandbox.set(&git.top, Access::Write);
    protected.take(MOST_PROTECTED).for_each(|path| sandbox.set(path, Access::Read));
    confine_git(&mut sandbox, git, owners)?;
    // A command that replaces a document first saves a copy. The old version is in git anyway.
    let saved = owners.own_dir().join("ctx").join(SAVED);
    file::create_dir(&saved).map(|()| sandbox.set(saved, Access::Hidden))?;
    sandbox.hooks = Some(Arc::new(Sweep::of(settings, (git, owners), run)));
    Ok(Some(sandbox))
}

/// A job has the workspace's repository to itself, but for ctx's records and the submodules. `Sweep` sees to its config.
fn confine_git(sandbox: &mut Sandbox, git: &Git, owners: &Git) -> Result<()> {
    sandbox.reveal(owners.common_dir());
    // A CI job's checkout leaves its token there.
    sandbox.set(owners.common_dir().join("config"), Access::Hidden);
    // As a mount, it cannot be moved away.
    sandbox.set(git.own_dir(), Access::Write);
    for name in sweep::READ_ONLY {
        file::create_dir(&git.own_dir().join(name))?;
        sandbox.set(git.own_dir().join(name), Access::Read);
    }
    Ok(())
}

/// Adds the network, and the agent's own login and state. A judge loses the right to write the worktree.
pub fn admit_agent(sandbox: &mut Sandbox, settings: &Settings, agent: &Agent, role: Role) {
    sandbox.is_offline = false;
    let own = settings.sandbox_env.iter().filter_map(|name| name.strip_prefix("agent:"));
    sandbox.variables.extend(own.map(str::to_owned));
    let tool = match agent {
        Agent::Tool(tool) => Some(*tool),
        Agent::Acp(line) => {
            let program = line.split(' ').find(|word| !word.contains('=')).unwrap_or_default();
            installation(program, &settings.store.root).inspect(|path| sandbox.reveal(path));
            Tool::ALL.into_iter().find(|tool| line.split([' ', '/', '-', '@']).any(|word| word == tool.name))
        }
        Agent::Command(line) => {
            Tool::ALL.into_iter().find(|tool| line.split([' ', '/', ';', '|']).any(|word| word == tool.name))
        }
    };
    if let Some(tool) = tool {
        home::admit(sandbox, &tool.home);
        installation(tool.name, &settings.store.root).inspect(|path| sandbox.reveal(path));
    }
    if role == Role::Judge
        && let Some((_, top)) = settings.work_trees.as_ref()
    {
        sandbox.set(top, Access::Read);
    }
}

/// The program on PATH is often a link to where it is installed, and that may be in a hidden folder.
fn installation(program: &str, folder: &Path) -> Option<PathBuf> {
    let file = shell::find_program(program, folder)?.canonicalize().ok()?;
    let packages = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    Some(packages.unwrap_or(&file).to_owned())
}
