//! What can be told about a shell line without running it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const INTERPRETERS: [&str; 17] = [
    "sh", "bash", "dash", "zsh", "ksh", ".", "source", "python", "node", "deno", "bun", "tsx", "ts-node", "ruby",
    "perl", "php", "pwsh",
];
/// Words after which the next word is still the command.
const WRAPPERS: [&str; 18] = [
    "!", "{", "if", "then", "else", "do", "while", "until", "env", "exec", "time", "command", "nice", "timeout",
    "npx", "uv", "poetry", "run",
];

pub fn find_program(name: &str, folder: &Path) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    if name.contains('/') {
        return Some(folder.join(name)).filter(is_program);
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| folder.join(dir).join(name)).find(is_program)
}

/// Why the line cannot work, if its syntax or its first command shows that.
pub fn problem(line: &str, folder: &Path) -> Option<String> {
    let ask_shell = |arguments: &[&str]| {
        Command::new("sh").args(arguments).current_dir(folder).stdin(Stdio::null()).output().ok()
    };
    if line.trim().is_empty() {
        return Some("it is empty".into());
    }
    if let Some(refusal) = ask_shell(&["-n", "-c", line]).filter(|output| !output.status.success()) {
        return Some(String::from_utf8_lossy(&refusal.stderr).trim().to_owned());
    }
    let first = commands(line).into_iter().next()?;
    let name = first.iter().find(|word| !word.contains('='))?;
    let is_computed = name.contains(['$', '`', '~', '*', '>', '<'])
        || first[0].starts_with("PATH=")
        || line.contains("()")
        || line.contains("=$(");
    if is_computed || find_program(name, folder).is_some() {
        None
    } else if name.contains('/') {
        Some(if folder.join(name).exists() {
            format!("{name} is not executable")
        } else {
            format!("{name} does not exist")
        })
    } else {
        let is_builtin =
            ask_shell(&["-c", "command -v \"$1\"", "sh", name]).is_some_and(|output| output.status.success());
        (!is_builtin).then(|| format!("{name} is not on PATH"))
    }
}

/// The existing files that the line executes, directly or through an interpreter. Files that it only reads
/// are left out: they are usually the work itself.
pub fn scripts(line: &str, folder: &Path) -> Vec<PathBuf> {
    let root = folder;
    let mut folder = folder.to_owned();
    // A `cd` may have ended with its subshell, so a name is also looked for where the line began.
    let locate = |folder: &Path, name: &str| {
        [folder, root].into_iter().map(|base| base.join(name)).find(|path| path.is_file())
    };
    let substituted = line.split("\"$(").skip(1).filter_map(|rest| rest.split(')').next());
    let mut found: Vec<PathBuf> = substituted.flat_map(|inner| scripts(inner, root)).collect();
    for words in commands(line) {
        let is_prelude = |word: &&String| {
            WRAPPERS.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit() && !word.contains('/'))
        };
        let mut words = words.iter().skip_while(is_prelude);
        let Some(name) = words.next() else { continue };
        let base = name.rsplit('/').next().unwrap_or(name);
        if name == "cd" {
            folder = words.next().map_or(folder.clone(), |to| folder.join(to));
        } else if base == "."
            || INTERPRETERS.contains(&base.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()))
        {
            let arguments: Vec<&String> = words.collect();
            match arguments
                .iter()
                .take_while(|word| word.starts_with('-'))
                .position(|word| ["-c", "-ec", "-lc", "-m", "--test"].contains(&word.as_str()))
            {
                Some(at) if base.ends_with("sh") => {
                    found.extend(arguments.get(at + 1).into_iter().flat_map(|line| scripts(line, &folder)))
                }
                Some(_) => {}
                None => found.extend(arguments.iter().find_map(|word| locate(&folder, word))),
            }
        } else if name.contains('/') {
            found.extend(locate(&folder, name.strip_prefix("$PWD/").unwrap_or(name)));
        }
    }
    found
}

/// The words of each simple command.
fn commands(line: &str) -> Vec<Vec<String>> {
    let mut quote = None;
    let mut escaped = false;
    let separates = |c: char| {
        match (std::mem::take(&mut escaped), quote, c) {
            (true, ..) => {}
            (_, None | Some('"'), '\\') => escaped = true,
            (_, Some(open), _) if open == c => quote = None,
            (_, None, '"' | '\'') => quote = Some(c),
            (_, None, ';' | '&' | '|' | '(' | ')' | '\n') => return true,
            _ => {}
        }
        false
    };
    line.split(separates).filter_map(shlex::split).filter(|words| !words.is_empty()).collect()
}
