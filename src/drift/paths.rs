//! Paths that the memory names, held against the files that are there.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::mention::{MOVED, mentions};
use super::project::Project;
use super::{Issue, Kind, Page};
use crate::document::entry::{EntryKind, entries};
use crate::document::lines::{self, Line, Lines};
use crate::document::plan::Plan;
use crate::store::{ARCHITECTURE, ARCHIVE, SESSIONS};

const NEGATIONS: [&str; 6] = ["never", "don't", "avoid", "removed", "deleted", "formerly"];

impl Project<'_> {
    pub fn dead_paths(&self, pages: &[Page]) -> Vec<Issue> {
        let store = self.store;
        let is_past = |page: &&Page| {
            [ARCHIVE, SESSIONS].iter().any(|folder| page.path.starts_with(store.path(folder)))
                || !page.name.ends_with(".md")
        };
        let mut issues = Vec::new();
        for page in pages.iter().filter(|page| !is_past(page)) {
            let past = self.past_ranges(page);
            let mut seen = HashSet::new();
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
            .flat_map(|git| {
                crate::git::ignore::ignored(git, &asked)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|path| git.top.join(path))
            })
            .collect::<HashSet<_>>();
        issues.retain(|issue| issue.path.as_ref().is_none_or(|path| !ignored.contains(&store.root.join(path))));
        issues
    }

    /// Finished tasks and superseded entries describe how things were.
    fn past_ranges(&self, page: &Page) -> Vec<Range<usize>> {
        if page.path == self.store.plan {
            let tasks = Plan::parse(page.text.clone()).unwrap_or_default().into_tasks().into_iter();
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
