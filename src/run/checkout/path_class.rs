//! Files that are never committed: some are simply left where they are, and some fail the attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::agent::OWN_FILE_PREFIX;
use crate::git::Change;
use crate::journal::{self, REPORT_HEAD_BYTES};
use crate::secret::holds_private_key;
use crate::secret::known::is_env_file;
use crate::store::file;

/// A new one is excluded, unless the agent adds it to git.
pub fn is_log(path: &Path) -> bool {
    file::file_name(path).ends_with(".log")
}

/// Whether a new file is nobody's work, even if it was added to git. It is neither committed nor rolled back.
pub fn is_excluded(top: &Path, path: &Path) -> bool {
    let name = file::file_name(path);
    name == "nohup.out"
        || name.starts_with(file::TEMPORARY_PREFIX)
        || (path.as_os_str().as_bytes().starts_with(OWN_FILE_PREFIX.as_bytes())
            && !name.starts_with(".aider.conf")
            && name != ".aiderignore")
        || (name.ends_with(".html")
            && journal::is_report_page(&start_of(&top.join(path), REPORT_HEAD_BYTES as u64)))
        || is_linked_worktree(&top.join(path))
}

/// Secrets, dependencies and nested repositories among the new `changes`, each as the file or folder to ignore.
pub fn forbidden(top: &Path, changes: &BTreeMap<PathBuf, Change>) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for (path, _) in changes.iter().filter(|(_, change)| change.is_new()) {
        if !is_within(path, &found) {
            let folders = path.ancestors().filter(|above| !above.as_os_str().is_empty());
            let folder = folders
                .filter(|above| holds_dependencies(&top.join(above)) || is_stray_repository(top, above))
                .last();
            found.extend(folder.or_else(|| is_secret(&top.join(path)).then_some(path)).map(Path::to_owned));
        }
    }
    found
}

/// Such a file changes how git sees others.
pub(super) fn is_gits_own(path: &Path) -> bool {
    [".gitignore", ".gitattributes", ".gitmodules"].iter().any(|name| path.ends_with(name))
}

pub fn is_within(path: &Path, folders: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|above| folders.contains(above))
}

/// Its `.git` is a file that names a git directory, which in turn names the one that it shares.
fn is_linked_worktree(folder: &Path) -> bool {
    let link = String::from_utf8_lossy(&start_of(&folder.join(".git"), 4096)).into_owned();
    link.strip_prefix("gitdir:").is_some_and(|dir| folder.join(dir.trim()).join("commondir").is_file())
}

/// It would be committed as a link to nowhere, unless it is a proper submodule.
fn is_stray_repository(top: &Path, folder: &Path) -> bool {
    let is_listed = || {
        let modules = String::from_utf8_lossy(&start_of(&top.join(".gitmodules"), 1 << 20)).into_owned();
        let mut settings = modules.lines().filter_map(|line| line.split_once('='));
        settings.any(|(key, value)| key.trim() == "path" && Path::new(value.trim().trim_matches('"')) == folder)
    };
    top.join(folder).join(".git").exists() && !top.join(folder).is_symlink() && !is_listed()
}

fn holds_dependencies(folder: &Path) -> bool {
    let has = |sign: &str| folder.join(sign).exists();
    match &*file::file_name(folder) {
        "node_modules" | "bower_components" | ".venv" | "site-packages" => true,
        "target" => has("CACHEDIR.TAG") || has(".rustc_info.json"),
        _ => has("pyvenv.cfg"),
    }
}

fn is_secret(path: &Path) -> bool {
    const LARGEST_KEY: u64 = 32 << 10;
    let name = file::file_name(path);
    let starts_as_key =
        |text: String| holds_private_key(&text) && text.lines().any(|line| line.starts_with("-----BEGIN "));
    is_env_file(path)
        || ["id_rsa", "id_ed25519", "id_ecdsa", "id_dsa"].contains(&&*name)
        || (path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= LARGEST_KEY)
            && String::from_utf8(start_of(path, LARGEST_KEY)).is_ok_and(starts_as_key))
}

/// Empty for anything but a file that can be read.
fn start_of(path: &Path, limit: u64) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        _ = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut start));
    }
    start
}

/// An agent's instructions or settings.
pub fn is_agents_own(path: &Path) -> bool {
    const NAMES: [&str; 14] = [
        "CLAUDE.md",
        "CLAUDE.local.md",
        "AGENTS.md",
        "GEMINI.md",
        ".cursorrules",
        ".mcp.json",
        "copilot-instructions.md",
        "opencode.json",
        "opencode.jsonc",
        ".claude",
        ".codex",
        ".cursor",
        ".gemini",
        ".opencode",
    ];
    path.iter().any(|part| NAMES.iter().any(|name| part == *name))
}
