//! The scripts, make files and package scripts that shell lines run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "zsh", "dash", "source", ".", "python", "python3", "node", "ruby", "perl"];
const WRAPPERS: [&str; 10] = ["env", "exec", "time", "timeout", "if", "then", "!", "npx", "uv", "run"];
const PACKAGE_RUNNERS: [&str; 7] = ["npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"];

/// Reads a file of the project as it was before the work.
type Read<'a> = &'a dyn Fn(&Path) -> Option<Vec<u8>>;

#[derive(Default)]
pub struct Reached {
    pub files: BTreeSet<PathBuf>,
    /// Test programs that a check names, and that are yet to be written.
    pub awaited: BTreeSet<PathBuf>,
    pub package_scripts: BTreeSet<String>,
}

/// A program that a check merely tries out, or that `task` is about, is code.
pub fn reached(lines: &[&str], task: &str, read: Read) -> Reached {
    let mut search = Search { found: Reached::default(), task, read };
    lines.iter().for_each(|line| search.line(line, true));
    search.found
}

struct Search<'a> {
    found: Reached,
    task: &'a str,
    read: Read<'a>,
}

impl Search<'_> {
    /// `is_verdict` holds for the checks themselves, as opposed to what their scripts run.
    fn line(&mut self, line: &str, is_verdict: bool) {
        let mut folder = PathBuf::new();
        for pipeline in line.replace("&&", ";").replace("||", ";").split([';', '\n']) {
            for command in pipeline.split(['|', '(', ')', '`']) {
                let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '@']));
                let is_prefix = |word: &&str| {
                    WRAPPERS.contains(word)
                        || word.contains('=')
                        || word.starts_with(|first: char| first.is_ascii_digit())
                };
                match &words.skip_while(is_prefix).collect::<Vec<_>>()[..] {
                    ["cd", to] => folder.push(to),
                    [program, arguments @ ..] => {
                        self.command(&folder, program, arguments, is_verdict && command.len() == pipeline.len())
                    }
                    [] => {}
                }
            }
        }
    }

    fn command(&mut self, folder: &Path, program: &str, arguments: &[&str], is_verdict: bool) {
        let operands: Vec<&str> =
            arguments.iter().copied().filter(|word| !word.starts_with('-') && !word.contains('>')).collect();
        match program {
            "make" | "gmake" => {
                ["GNUmakefile", "makefile", "Makefile"].iter().for_each(|name| self.script(&folder.join(name)))
            }
            "just" => ["justfile", "Justfile"].iter().for_each(|name| self.script(&folder.join(name))),
            "rake" => self.script(&folder.join("Rakefile")),
            _ if PACKAGE_RUNNERS.contains(&program) => {
                operands.iter().for_each(|name| self.package_script(folder, name))
            }
            _ if INTERPRETERS.contains(&program)
                && !arguments.iter().any(|word| ["-m", "-c", "-e"].contains(word)) =>
            {
                if let [script, rest @ ..] = &operands[..] {
                    self.program(&folder.join(script), is_verdict, rest.is_empty());
                }
            }
            _ if program.contains('/') => self.program(&folder.join(program), is_verdict, operands.is_empty()),
            _ => {}
        }
    }

    fn program(&mut self, path: &Path, is_verdict: bool, is_bare: bool) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let lower = path.to_string_lossy().to_lowercase();
        let is_check_word = |word: &str| {
            ["test", "check", "verify", "lint"].iter().any(|stem| word.starts_with(stem))
                || ["gate", "ci", "runtests", "smoke"].contains(&word)
        };
        let is_named_as_check = lower.split(|letter: char| !letter.is_alphabetic()).any(is_check_word);
        let decides = is_verdict && (is_bare || name.ends_with(".sh")) && !self.task.contains(&*name);
        let exists = || (self.read)(&plain(path)).is_some();
        if is_named_as_check && is_verdict && !exists() {
            self.found.awaited.insert(plain(path));
        } else if is_named_as_check || (decides && exists()) {
            self.script(path);
        }
    }

    fn script(&mut self, path: &Path) {
        if self.found.files.insert(plain(path)) {
            self.line(&String::from_utf8_lossy(&(self.read)(&plain(path)).unwrap_or_default()), false);
        }
    }

    fn package_script(&mut self, folder: &Path, name: &str) {
        let name = if name == "t" { "test" } else { name };
        if name == "run" || self.found.package_scripts.contains(name) {
            return;
        }
        let package = (self.read)(&plain(&folder.join("package.json"))).unwrap_or_default();
        let package: serde_json::Value = serde_json::from_slice(&package).unwrap_or_default();
        let matching = |script: &&String| name.strip_suffix('*').is_some_and(|start| script.starts_with(start));
        let matched =
            package["scripts"].as_object().into_iter().flat_map(|scripts| scripts.keys()).filter(matching);
        let names = ["pre", "", "post"].map(|when| format!("{when}{name}"));
        for name in names.iter().chain(matched) {
            if self.found.package_scripts.insert(name.clone()) {
                self.line(package["scripts"][name].as_str().unwrap_or_default(), false);
            }
        }
    }
}

fn plain(path: &Path) -> PathBuf {
    path.iter().filter(|part| *part != ".").collect()
}
