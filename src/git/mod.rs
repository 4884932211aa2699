//! git. Whatever touches the index or the work tree runs the `git` program, so that hooks, signing, filters and
//! sparse checkouts behave as they do for the user. `history` only reads, through libgit2.

mod call;
mod config;
mod conflict;
pub mod copy;
pub mod diff;
pub mod history;
pub mod hooks;
mod id;
pub mod ignore;
mod index;
pub mod leaks;
pub mod locks;
pub mod patch;
pub mod reflog;
pub mod remote;
mod status;
pub mod submodule;
mod tree;
pub mod undo;
pub mod workspace;
pub mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use call::{Call, LOCK_PATIENCE, lock_named_in};
pub use diff::FileChange;
pub use id::{CommitId, TreeId};
pub use index::Index;
pub use status::{Change, Status};
pub use tree::TreeEdit;

use crate::error::{During, Error, Result};

const SIGN_OFF: &str = "Signed-off-by: ";
/// What `git -c` sets, and so what every git below inherits.
const PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";

/// The variable that adds these quoted settings to those of this process.
fn configured(settings: &str) -> (String, String) {
    let inherited = std::env::var(PARAMETERS).unwrap_or_default();
    (PARAMETERS.into(), format!("{inherited} {settings}").trim_start().to_owned())
}

/// One work tree. Paths that go in and come out are relative to `top`.
#[derive(Debug, Clone)]
pub struct Git {
    pub top: PathBuf,
    /// Its own git directory, and the one that it shares with other work trees if that differs.
    pub dirs: Vec<PathBuf>,
    /// Further variables for git, and so for its hooks.
    pub environment: Vec<(String, String)>,
    /// The id of the run on whose behalf it acts, which goes into the reflog. Empty outside a run.
    pub run: String,
    /// For a workspace: the owner's repository, whose objects it borrows.
    lender: Option<Box<Git>>,
}

impl Git {
    /// For a repository with its git directory in the usual place, or one that is yet to be made.
    pub fn at(top: &Path) -> Git {
        Git {
            top: top.to_owned(),
            dirs: vec![top.join(".git")],
            environment: Vec::new(),
            run: String::new(),
            lender: None,
        }
    }

    pub fn open(folder: &Path) -> Result<Git> {
        let found = Git::at(folder)
            .call(&["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"])
            .bytes();
        let found = found.map_err(|error| match error.message.contains("not a git repository") {
            true => Error::environment(format!("{} is not in a git repository", folder.display()))
                .hint("run `git init`"),
            false => error,
        })?;
        let lines = found.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let mut paths = lines.filter_map(|line| folder.join(OsStr::from_bytes(line)).canonicalize().ok());
        let top = paths.next().ok_or("it has no work tree").during("use", folder)?;
        let mut dirs: Vec<PathBuf> = paths.collect();
        dirs.dedup();
        Ok(Git { dirs, ..Git::at(&top) })
    }

    pub fn call(&self, arguments: &[&str]) -> Call {
        Call::new(self, arguments)
    }

    /// For comparing trees, where git would read the whole index first for attributes that are of no use.
    fn call_without_index(&self, arguments: &[&str]) -> Call {
        self.call(arguments).with(|command| command.env("GIT_INDEX_FILE", self.own_dir().join("no-index")))
    }

    /// For a work tree in which untrusted code may have written the hooks or the file system monitor.
    pub fn without_hooks(mut self) -> Result<Git> {
        let mut settings = "'core.hooksPath=/dev/null' 'core.fsmonitor=false'".to_owned();
        for (name, _) in hooks::configured(&self)? {
            settings.push_str(&format!(" 'hook.{}.enabled=false'", name.replace('\'', r"'\''")));
        }
        self.environment.push(configured(&settings));
        Ok(self)
    }

    /// The repository that holds ctx's refs: this one, or for a workspace the owner's.
    pub fn keeper(&self) -> &Git {
        self.lender.as_deref().unwrap_or(self)
    }

    pub fn with_hooks(&self) -> Git {
        let mut git = self.clone();
        git.environment.retain(|(name, _)| name != PARAMETERS);
        git
    }

    pub fn own_dir(&self) -> &Path {
        self.dirs.first().unwrap_or(&self.top)
    }

    pub fn common_dir(&self) -> &Path {
        self.dirs.last().unwrap_or(&self.top)
    }

    /// `None` for a path outside the work tree.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.top).ok().map(Path::to_owned)
    }

    /// `None` if nothing has that name.
    pub fn commit_named(&self, name: &str) -> Result<Option<CommitId>> {
        let id = self.call(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]).answer()?;
        Ok(id.map(|id| CommitId::new(String::from_utf8_lossy(&id).trim())))
    }

    pub fn empty_tree(&self) -> Result<TreeId> {
        self.call(&["hash-object", "-w", "-t", "tree", "--stdin"]).text().map(TreeId::new)
    }

    /// The tree of HEAD, which is empty before the first commit.
    pub fn head_tree(&self) -> Result<TreeId> {
        match self.call(&["rev-parse", "--quiet", "--verify", "HEAD^{tree}"]).answer()? {
            Some(id) => Ok(TreeId::new(String::from_utf8_lossy(&id).trim())),
            None => self.call(&["hash-object", "-t", "tree", "--stdin"]).text().map(TreeId::new),
        }
    }

    pub fn is_ancestor(&self, commit: &str, of: &str) -> Result<bool> {
        Ok(commit == of || self.call(&["merge-base", "--is-ancestor", commit, of]).answer()?.is_some())
    }

    pub fn merge_base(&self, a: &str, b: &str) -> Result<Option<CommitId>> {
        Ok(self.call(&["merge-base", a, b]).answer()?.map(|id| CommitId::new(String::from_utf8_lossy(&id).trim())))
    }

    /// After merges in both directions there are several.
    pub fn merge_bases(&self, a: &str, b: &str) -> Result<Vec<CommitId>> {
        let listing = self.call(&["merge-base", "--all", a, b]).answer()?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&listing).lines().map(CommitId::new).collect())
    }

    /// The values of one trailer, a line for each commit of the range.
    pub fn trailers(&self, key: &str, range: &str) -> Result<String> {
        let format = format!("--format=%(trailers:key={key},valueonly,separator=%x2C)");
        let listing = self.call(&["log", "--no-show-signature", &format, range, "--"]).bytes()?;
        Ok(String::from_utf8_lossy(&listing).into_owned())
    }

    pub fn message_of(&self, commit: &str) -> Result<String> {
        self.call(&["log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%B", commit, "--"]).text()
    }

    /// Makes a commit for a branch, signed if the user's are. As in a rebase, no hook runs.
    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<CommitId> {
        self.commit(tree, parents, message, self.flag("commit.gpgSign")? == Some(true))
    }

    /// For making a copy of `commit`.
    pub fn authored_as(&self, commit: &str) -> Result<Git> {
        let author =
            self.call(&["log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI", commit, "--"]).text()?;
        let names = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].map(String::from);
        let mut git = self.clone();
        git.environment.extend(names.into_iter().zip(author.lines().map(str::to_owned)));
        Ok(git)
    }

    /// The same as `commit_tree`, for a commit that is only ctx's own record.
    pub fn scratch_commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<CommitId> {
        self.commit(tree, parents, message, false)
    }

    fn commit(&self, tree: &str, parents: &[&str], message: &str, is_signed: bool) -> Result<CommitId> {
        let mut arguments = vec!["commit-tree", if is_signed { "--gpg-sign" } else { "--no-gpg-sign" }, tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.call(&arguments).input(format!("{message}\n").into_bytes()).text().map(CommitId::new)
    }

    /// A folder that git ignores is listed, and not what is in it.
    pub fn ignored_paths(&self) -> Result<Vec<PathBuf>> {
        self.call(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).paths()
    }

    /// `None` if HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<String>> {
        Ok(Some(self.call(&["branch", "--show-current"]).text()?).filter(|name| !name.is_empty()))
    }

    /// The work tree that has the branch with this full name checked out.
    pub fn checkout_of(&self, name: &str) -> Result<Option<PathBuf>> {
        let listing = self.call(&["for-each-ref", "--format=%(refname) %(worktreepath)", name]).text()?;
        Ok(listing
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
            .filter(|path| !path.is_empty())
            .map(PathBuf::from))
    }

    /// Points a new ref in the owner's repository at `commit`, and returns its name: `name`, with a number added if that is taken.
    pub fn keep(&self, name: &str, commit: &str) -> Result<String> {
        workspace::hand_over(self, commit)?;
        let taken = self.keeper().refs_under(&format!("{name}*"))?;
        let mut names = std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}-{number}")));
        let name = names.find(|name| !taken.contains(name)).unwrap_or_default();
        self.keeper().call(&["update-ref", &name, commit, ""]).run().map(|()| name)
    }

    /// Fails, and changes nothing, unless the ref still points at `from`.
    pub fn move_ref(&self, name: &str, from: &CommitId, to: &CommitId) -> Result<()> {
        self.call(&["update-ref", "--create-reflog", "-m", &reflog::by_ctx(&self.run), name, to, from]).run()
    }

    /// `None` if the setting is not there.
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        Ok(self.call(&["config", "--bool", "--get", key]).answer()?.map(|value| value.starts_with(b"true")))
    }

    pub fn refs_under(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.call(&["for-each-ref", "--format=%(refname)", prefix]).text()?.lines().map(str::to_owned).collect())
    }

    pub fn require_identity(&self) -> Result<()> {
        ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"]
            .iter()
            .try_for_each(|name| self.call(&["var", name]).bytes().map(drop))
            .map_err(|cause| {
                let said = cause.message.lines().last().unwrap_or_default();
                Error::environment(format!("git does not know who you are, so it cannot commit ({said})"))
                    .hint("git config user.name \"Your Name\" && git config user.email you@example.com")
            })
    }

    /// The committer's trailer, after a line end.
    pub fn sign_off(&self) -> Result<String> {
        let ident = self.call(&["var", "GIT_COMMITTER_IDENT"]).text()?;
        Ok(format!("\n{SIGN_OFF}{}>", ident.rsplit_once('>').unwrap_or_default().0))
    }

    /// The same if `commit` is signed off, and else nothing.
    pub fn sign_off_like(&self, commit: &str) -> Result<String> {
        if self.message_of(commit)?.contains(SIGN_OFF) { self.sign_off() } else { Ok(String::new()) }
    }

    /// A merge, rebase or the like that has not been finished.
    pub fn unfinished_operation(&self) -> Result<Option<&'static str>> {
        const FOLDERS: [(&str, &str); 3] =
            [("rebase-apply/applying", "am"), ("rebase-merge", "rebase"), ("rebase-apply", "rebase")];
        const REFS: [(&str, &str); 3] =
            [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];
        if let Some((_, operation)) = FOLDERS.iter().find(|(name, _)| self.own_dir().join(name).exists()) {
            return Ok(Some(operation));
        }
        if !self.common_dir().join("reftable").exists() {
            return Ok(REFS.iter().find(|(name, _)| self.own_dir().join(name).exists()).map(|(_, name)| *name));
        }
        let names = REFS.map(|(name, _)| format!("{name}\n")).concat();
        let answers = self.call(&["cat-file", "--batch-check=%(objecttype)"]).input(names.into_bytes()).text()?;
        Ok(answers.lines().zip(REFS).find(|(answer, _)| *answer == "commit").map(|(_, (_, operation))| operation))
    }

    pub fn require_no_operation(&self) -> Result<()> {
        self.unfinished_operation()?.map_or(Ok(()), |operation| {
            Err(Error::environment(format!("a git {operation} is in progress"))
                .hint(format!("finish it, or run `git {operation} --abort`")))
        })
    }

    /// Tracked files, and untracked ones that are not ignored.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        self.call(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).paths()
    }

    /// Ignored or not. A folder with no tracked file stands for all that is in it.
    pub fn untracked(&self) -> Result<Vec<PathBuf>> {
        self.call(&["ls-files", "-z", "--others", "--directory"]).paths()
    }

    pub fn has_file(&self, commit: &str, path: &Path) -> Result<bool> {
        Ok(self.blob_at(commit, path)?.is_some())
    }

    /// Those of `paths` that `commit` has.
    pub fn present_in(&self, commit: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let listing = self.call(&["--literal-pathspecs", "ls-tree", "-z", "--name-only", commit, "--"]);
        listing.with(|command| command.args(paths)).paths()
    }

    fn blob_at(&self, commit: &str, path: &Path) -> Result<Option<String>> {
        let listing = self.call(&["--literal-pathspecs", "ls-tree", commit, "--"]);
        let listing = listing.with(|command| command.arg(path)).text()?;
        match listing.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "blob", id, ..] => Ok(Some(id.to_owned())),
            _ => Ok(None),
        }
    }

    /// A file of a commit as a checkout would write it, after git's filters; `None` if the commit has no such file.
    pub fn file_at(&self, commit: &str, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.blob_at(commit, path)? else { return Ok(None) };
        let call = self.call(&["cat-file", "--filters", "--path"]).with(|command| command.arg(path).arg(blob));
        call.bytes().map(Some)
    }

    /// Stores `content`, which is as it would be on disk at `path`. The attributes are the work tree's, or a `tree`'s.
    fn write_blob(&self, path: &Path, content: &[u8], tree: Option<&str>) -> Result<String> {
        let call = self.call(&["hash-object", "-w", "--stdin", "--path"]).with(|command| command.arg(path));
        // git before 2.41 knows no such variable, and takes the attributes of the work tree.
        let call = call.with(|command| command.envs(tree.map(|tree| ("GIT_ATTR_SOURCE", tree))));
        call.input(content.to_vec()).text()
    }

    pub fn text_at(&self, commit: &str, path: &Path) -> Result<Option<String>> {
        Ok(self.file_at(commit, path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

pub fn path_list(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}

fn paths_in(list: &[u8]) -> impl Iterator<Item = PathBuf> {
    fields(list).map(to_path)
}

fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
