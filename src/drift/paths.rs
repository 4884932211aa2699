//! Paths that the memory names, held against the files that are there.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Issue, Kind, Page, Report};
use crate::clock::Time;
use crate::document::entry::{EntryKind, entries};
use crate::document::inline::code_span;
use crate::document::lines::{self, Line, Lines};
use crate::document::plan::Plan;
use crate::document::splice::Splices;
use crate::error::Result;
use crate::git::Git;
use crate::git::history::History;
use crate::store::{ARCHITECTURE, ARCHIVE, SESSIONS, Store};

const NEGATIONS: [&str; 6] = ["never", "don't", "avoid", "removed", "deleted", "formerly"];
/// How `--fix` records a rename in a decision, which is never rewritten.
const MOVED: &str = "**Moved**: ";

pub struct Project<'a> {
    store: &'a Store,
    history: Option<&'a History>,
    git: Option<Git>,
    /// The end of every path in the project, so that `cli/add.rs` is found in `src/`.
    endings: OnceCell<HashSet<PathBuf>>,
    removed: OnceCell<HashMap<PathBuf, Option<PathBuf>>>,
}

impl<'a> Project<'a> {
    pub fn new(store: &'a Store, history: Option<&'a History>) -> Self {
        Project {
            store,
            history,
            git: store.private_dir().and_then(|_| Git::open(&store.root).ok()),
            endings: OnceCell::new(),
            removed: OnceCell::new(),
        }
    }

    pub fn line_times(&self, path: &Path, text: &str, lines: &[usize]) -> Vec<Option<Time>> {
        let known =
            self.history.zip(self.git.as_ref().and_then(|git| git.relative(path))).filter(|_| !lines.is_empty());
        known.map_or_else(|| vec![None; lines.len()], |(history, path)| history.line_times(&path, text, lines))
    }

    /// Relative to the project's folder, leaving out the memory and hidden folders.
    fn files(&self) -> Vec<PathBuf> {
        let root = &self.store.root;
        let is_skipped = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes().starts_with(b".") || name == "node_modules" || name == "target"
        };
        let files: Vec<PathBuf> = match &self.git {
            Some(git) => git
                .files()
                .unwrap_or_default()
                .iter()
                .map(|path| git.top.join(path))
                .filter(|path| path.exists())
                .collect(),
            None => {
                let walk = walkdir::WalkDir::new(root)
                    .min_depth(1)
                    .into_iter()
                    .filter_entry(|entry| !is_skipped(entry.file_name()));
                walk.flatten().take(200_000).map(|entry| entry.into_path()).filter(|path| path.is_file()).collect()
            }
        };
        files
            .iter()
            .filter(|path| !path.starts_with(&self.store.dir))
            .filter_map(|path| path.strip_prefix(root).ok())
            .map(Path::to_owned)
            .collect()
    }

    fn endings(&self) -> &HashSet<PathBuf> {
        self.endings.get_or_init(|| {
            let files = self.files();
            let all: HashSet<&Path> = files.iter().flat_map(|path| path.ancestors()).collect();
            all.iter()
                .flat_map(|path| (0..path.iter().count()).map(|skipped| path.iter().skip(skipped).collect()))
                .collect()
        })
    }

    fn exists(&self, page: &Page, path: &Path) -> bool {
        [&self.store.root, &self.store.dir, &page.path.with_file_name("")]
            .iter()
            .any(|base| base.join(path).exists())
            || self.endings().contains(path)
    }

    /// `None` if history never had it; else its present name, if it has one. A folder follows its files.
    fn fate(&self, path: &Path) -> Option<Option<PathBuf>> {
        let (git, history) = self.git.as_ref().zip(self.history)?;
        let removed = self.removed.get_or_init(|| history.removed_files());
        let old = git.relative(&self.store.root.join(path))?;
        let present_name = |from: &PathBuf| {
            let mut names =
                std::iter::successors(removed.get(from)?.as_ref(), |name| removed.get(*name)?.as_ref()).take(50);
            names.find(|name| git.top.join(name).exists())
        };
        let moved_to = |from: &PathBuf| {
            let (rest, new) = (from.strip_prefix(&old).ok()?, present_name(from)?);
            new.ends_with(rest).then(|| new.ancestors().nth(rest.iter().count()))?
        };
        let targets: BTreeSet<Option<&Path>> =
            removed.keys().filter(|from| from.starts_with(&old)).map(moved_to).collect();
        let mut known = targets.iter().flatten();
        let only = known
            .next()
            .filter(|_| known.next().is_none())
            .and_then(|new| git.top.join(new).strip_prefix(&self.store.root).ok().map(Path::to_owned));
        (!targets.is_empty()).then_some(only.filter(|new| !new.as_os_str().is_empty()))
    }

    pub fn dead_paths(&self, pages: &[Page]) -> Vec<Issue> {
        let store = self.store;
        let is_past = |page: &&Page| {
            [ARCHIVE, SESSIONS].iter().any(|folder| page.path.starts_with(store.path(folder)))
                || !page.name.ends_with(".md")
        };
        let mut issues = Vec::new();
        for page in pages.iter().filter(|page| !is_past(page)) {
            let (past, mut seen) = (self.past_ranges(page), HashSet::new());
            let is_current = |line: &Line| {
                let after = past.partition_point(|range| range.start <= line.start);
                line.kind == lines::Kind::Text
                    && !line.body.starts_with(MOVED)
                    && !past[..after].last().is_some_and(|range| range.contains(&line.start))
            };
            for line in Lines::new(&page.text).filter(is_current) {
                for written in mentions(line.body).into_iter().map(|range| &line.body[range]) {
                    let is_recorded = || page.text.contains(&format!("{MOVED}`{written}`"));
                    let issue = seen
                        .insert((line.number, written))
                        .then(|| self.judge(page, line.number, written))
                        .flatten();
                    // A line may tell of the rename itself, or forbid the file.
                    let is_meant = |issue: &Issue| match &issue.renamed_to {
                        Some(new) => line.body.contains(new),
                        None => line
                            .body
                            .split_whitespace()
                            .any(|word| NEGATIONS.iter().any(|known| known.eq_ignore_ascii_case(word))),
                    };
                    issues.extend(issue.filter(|issue| !is_recorded() && !is_meant(issue)));
                }
            }
        }
        // What git ignores, such as build output, may rightly be absent.
        let asked: Vec<PathBuf> = issues
            .iter()
            .filter_map(|issue| self.git.as_ref()?.relative(&store.root.join(issue.path.as_ref()?)))
            .collect();
        let ignored = self
            .git
            .iter()
            .flat_map(|git| git.ignored_now(&asked).unwrap_or_default().into_iter().map(|path| git.top.join(path)))
            .collect::<HashSet<_>>();
        issues.retain(|issue| issue.path.as_ref().is_none_or(|path| !ignored.contains(&store.root.join(path))));
        issues
    }

    /// Finished tasks and superseded entries describe how things were.
    fn past_ranges(&self, page: &Page) -> Vec<Range<usize>> {
        if page.path == self.store.plan {
            let tasks = Plan::parse(page.text.clone()).unwrap_or_default().tasks.into_iter();
            return tasks
                .filter(|task| task.state.is_finished())
                .map(|task| task.layout.block.start..task.layout.own_end)
                .collect();
        }
        let kind = EntryKind::ALL.into_iter().find(|kind| self.store.entry_paths(*kind).contains(&page.path));
        kind.into_iter()
            .flat_map(|kind| entries(kind, &page.text))
            .filter(|entry| entry.superseded)
            .map(|entry| entry.range)
            .collect()
    }

    /// Only with evidence that the path is this project's: it was in its history, or it is a file in one of
    /// its folders. A task may name what it is going to create.
    fn judge(&self, page: &Page, line: usize, written: &str) -> Option<Issue> {
        let path = Path::new(written.trim_start_matches("./"));
        if self.exists(page, path) {
            return None;
        }
        let fate = self.fate(path);
        let in_own_folder = path.iter().count() > 1
            && path
                .iter()
                .next()
                .is_some_and(|top| self.store.root.join(top).is_dir() && !self.store.dir.ends_with(top));
        let is_file_name =
            path.extension().is_some() && path.iter().count() > 1 && !written.split('/').next()?.contains('.');
        let is_evident = match page.path == self.store.path(ARCHITECTURE) {
            true => in_own_folder || (is_file_name && !self.endings().is_empty()),
            false => in_own_folder && is_file_name && page.path != self.store.plan,
        };
        let renamed_to = fate
            .clone()
            .flatten()
            .map(|new| format!("{}{}", new.display(), if written.ends_with('/') { "/" } else { "" }));
        let message = match &renamed_to {
            Some(new) => format!("{written} was renamed to {new}; `ctx drift --fix` applies that"),
            None => format!("{written} does not exist"),
        };
        (fate.is_some() || is_evident).then(|| Issue {
            path: Some(written.to_owned()),
            renamed_to,
            ..Issue::new(Kind::DeadPath, &page.name, line, message)
        })
    }

    /// ARCHITECTURE.md counts as filled in once it names one of the folders.
    pub fn undocumented_folders(&self, pages: &[Page]) -> Vec<Issue> {
        const NO_CODE: [&str; 8] =
            ["node_modules", "target", "vendor", "dist", "build", "testdata", "tmp", "__pycache__"];
        let Some(page) = pages.iter().find(|page| page.path == self.store.path(ARCHITECTURE)) else {
            return Vec::new();
        };
        let text = lines::without_comments(&page.text).to_lowercase();
        let tops = self
            .files()
            .into_iter()
            .filter(|path| path.iter().count() > 1)
            .filter_map(|path| Some(path.iter().next()?.to_string_lossy().into_owned()));
        let folders: BTreeSet<String> =
            tops.filter(|name| !name.starts_with('.') && !NO_CODE.contains(&name.as_str())).collect();
        let is_word_char = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let is_named = |name: &String| {
            text.match_indices(&name.to_lowercase()).any(|(at, name)| {
                !text[..at].ends_with(is_word_char) && !text[at + name.len()..].starts_with(is_word_char)
            })
        };
        let (named, omitted): (Vec<String>, Vec<String>) = folders.into_iter().partition(is_named);
        let issue = |name: String| Issue {
            path: Some(format!("{name}/")),
            ..Issue::new(Kind::UndocumentedFolder, &page.name, 1, format!("it does not mention the folder {name}/"))
        };
        omitted.into_iter().filter(|_| !named.is_empty()).map(issue).collect()
    }
}

/// Where a line names something like a relative path: in backticks, as a link's target, or bare with a slash
/// and an extension.
fn mentions(line: &str) -> Vec<Range<usize>> {
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-@+".contains(c);
    let is_path = |text: &str| {
        let is_example =
            ["..", "//", "path/to", "foo", "example", "YYYY", "xxx"].iter().any(|part| text.contains(part));
        text.contains(['/', '.'])
            && text.contains(char::is_alphabetic)
            && text.chars().all(is_path_char)
            && !text.starts_with(['/', '-', '@'])
            && !is_example
    };
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(c) = line[at..].chars().next() {
        let start = at;
        if c == '`' {
            let (inside, end) = code_span(line.as_bytes(), start);
            let without_line_number = |inside: Range<usize>| {
                let cut = line[inside.clone()]
                    .split_once(':')
                    .filter(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
                cut.map_or(inside.clone(), |(path, _)| inside.start..inside.start + path.len())
            };
            found.extend(inside.map(without_line_number).filter(|inside| is_path(&line[inside.clone()])));
            at = end;
        } else if is_path_char(c) {
            at = line[start..].find(|c| !is_path_char(c)).map_or(line.len(), |length| start + length);
            let word = line[start..at].trim_end_matches('.');
            let stands_free = (start == 0 || line[..start].ends_with([' ', '(']))
                && !line[at..].starts_with(['*', '{', '<', '$']);
            found.extend(
                (stands_free && word.contains('/') && Path::new(word).extension().is_some() && is_path(word))
                    .then_some(start..start + word.len()),
            );
        } else {
            at += c.len_utf8();
        }
    }
    found
}

/// Applies the renames that history is sure of, and brings indexes up to date. Says what was done.
pub fn fix(store: &Store, report: &Report) -> Result<Vec<String>> {
    let decisions = store.entry_paths(EntryKind::Decision);
    store.transact(|transaction| {
        let mut done = Vec::new();
        // From the bottom, so that a line added to a decision moves none that is still to come.
        for issue in report.warnings.iter().rev() {
            let Some((old, new)) = issue.path.as_ref().zip(issue.renamed_to.as_ref()) else { continue };
            let path = store.root.join(&issue.file);
            let text = transaction.read_for_edit(&path, "")?;
            let Some(line) = Lines::new(&text).nth(issue.line - 1) else { continue };
            let mut splices = Splices::new(&text);
            let note = format!("{MOVED}`{old}` is now `{new}`\n");
            match entries(EntryKind::Decision, &text)
                .find(|entry| decisions.contains(&path) && entry.range.contains(&line.start))
            {
                Some(entry) if text[entry.range.clone()].contains(note.trim_end()) => continue,
                Some(entry) => _ = splices.insert_block(entry.range.end, &note),
                None => {
                    let ranges = mentions(line.body).into_iter().filter(|range| line.body[range.clone()] == *old);
                    ranges.for_each(|range| {
                        _ = splices.replace(line.body_start + range.start..line.body_start + range.end, new)
                    });
                }
            }
            transaction.write(&path, splices.apply())?;
            done.push(format!("{}:{}: {old} is now {new}", issue.file, issue.line));
        }
        done.reverse();
        let is_stale = |kind: &EntryKind| {
            report.warnings.iter().any(|issue| {
                issue.kind == Kind::StaleIndex && store.root.join(&issue.file) == store.entry_path(*kind)
            })
        };
        for kind in EntryKind::ALL.into_iter().filter(is_stale) {
            done.push(transaction.reindex(kind)?);
        }
        Ok(done)
    })
}
