//! The first screen of help, shell completions and man pages, all made from the commands' own descriptions.

use std::ffi::OsString;
use std::path::Path;

use clap::Command;

use super::out;
use crate::error::{During, Error, Exit, Kind, Result};
use crate::store::file;

/// Each group is a line of commands and a few words. A test keeps it complete.
pub const OVERVIEW: &str = "\
Markdown memory for coding agents, and a loop that cannot be talked into \"done\"

ctx init            create .context/ in your project
ctx plan \"GOAL\"     have an agent write the tasks; `ctx add task` adds one
ctx run             have agents do them, each one verified
ctx review          read the work, and send back what is wrong; or `ctx ui`
ctx land            merge the work from its branch; or `ctx pr`

Remember     init  add  complete  task  decision  learning  convention  import
Recall       status  search  show  agent  load
Run          run  plan  verify  demo  doctor
Steer        stop  pause  resume  steer
Review       review  ui  report  land  pr  session
Plain loops  loop  watch
Tidy         drift  compact  reindex
Share        setup  mcp  projects  global
Shell        completion  man

Usage: ctx [--context-dir DIR] [--no-color] [--version] COMMAND [ARGUMENTS]
`ctx COMMAND --help` explains one. `ctx demo` shows a run, and needs no agent.
";

/// Commands of the Go ctx that this one leaves out, and what stands in for each.
const LEFT_OUT: [(&str, &str); 7] = [
    ("journal recall", "`ctx session` lists and shows runs"),
    ("hub connect connection serve", "`ctx global sync` and `ctx mcp serve --http` share memory"),
    ("system", "remove the hooks or the plugin that call it from your agent's settings"),
    ("notify", "`ctx run --on-stop CMD` tells you when a run ends"),
    ("index", "`ctx decision list` and `ctx learning list` list the entries"),
    ("config", "settings are in .context/config.toml"),
    (
        "pad remind memory site steering trigger skill kb handover change changes dep deps guide why permission permissions prompt trace dream",
        "its files in .context/ are left alone, and the Go ctx can still be used on them",
    ),
];

pub fn left_out(arguments: &[OsString]) -> Option<Error> {
    let name = arguments.iter().skip(1).find(|word| !word.to_string_lossy().starts_with('-'))?.to_str()?;
    let (_, instead) = LEFT_OUT.iter().find(|(names, _)| names.split(' ').any(|known| known == name))?;
    // Only hooks call `system`, and Claude Code takes a hook's exit 2 for an order to block the prompt or tool.
    let kind = if name == "system" { Kind::Refused } else { Kind::Usage };
    Some(
        Error::new(kind, format!("`ctx {name}` is a command of the Go ctx that this one leaves out"))
            .hint(*instead),
    )
}

pub fn completion(shell: clap_complete::Shell, mut command: Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "ctx", &mut script);
    out::bytes(&script);
    Ok(Exit::Success)
}

pub fn man(folder: Option<&Path>, command: Command) -> Result<Exit> {
    match folder {
        Some(folder) => {
            file::create_dir(folder)?;
            clap_mangen::generate_to(command, folder).during("write to", folder)?;
            out::line(format!("wrote the man pages to {}", folder.display()));
        }
        None => {
            let mut page = Vec::new();
            clap_mangen::Man::new(command).render(&mut page).during("write", Path::new("the man page"))?;
            out::bytes(&page);
        }
    }
    Ok(Exit::Success)
}
