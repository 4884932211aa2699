//! A finished task as text, in git's colours.

use crate::git::Git;
use crate::report::diff::{Diff, Kind};
use crate::report::review::Item;
use crate::secret::redact;
use crate::text::{printable, without_tags};

/// Escape sequences. All are empty where colour is not wanted.
#[derive(Default)]
pub struct Colours {
    meta: String,
    hunk: String,
    old: String,
    new: String,
    commit: String,
}

impl Colours {
    pub fn of(git: &Git) -> Colours {
        let config = |arguments: &[&str]| git.call(&[&["config"], arguments].concat()).text().unwrap_or_default();
        let is_wanted = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        if !is_wanted || config(&["--get-colorbool", "color.diff", "true"]) == "false" {
            return Colours::default();
        }
        let colour = |slot: &str, default: &str| config(&["--get-color", &format!("color.diff.{slot}"), default]);
        Colours {
            meta: colour("meta", "bold"),
            hunk: colour("frag", "cyan"),
            old: colour("old", "red"),
            new: colour("new", "green"),
            commit: colour("commit", "yellow"),
        }
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, colour: &str, text: &str) {
        let reset = if colour.is_empty() { "" } else { "\x1b[m" };
        self.0.extend([colour, &without_tags(&printable(text)), reset, "\n"]);
    }

    fn row(&mut self, label: &str, text: &str) {
        for (index, line) in redact(text).lines().enumerate() {
            self.line("", &format!("{:10}{line}", if index == 0 { label } else { "" }));
        }
    }
}

/// `place` is as in "2 of 5".
pub fn describe(item: &Item, diffs: &[Diff], place: &str, colours: &Colours) -> String {
    let mut page = Page::default();
    let state = if item.comments.is_empty() { item.state.name() } else { "sent back" };
    let branch = item.branch.as_ref().map_or("landed".into(), |name| format!("on {name}"));
    page.line(&colours.commit, &format!("Task {place}: {} ({}; {state}; {branch})", item.title, item.id));
    page.row("asked", &item.words);
    page.row("to review", item.why.as_deref().unwrap_or_default());
    page.row("you said", &item.comments.join("\n"));
    if let Some(summary) = &item.summary {
        page.row("summary", format!("{}\n{}", summary.title, summary.body).trim());
    }
    page.row("proof", item.proof_in_words.unwrap_or_default());
    page.row("passed", &item.passed.join("\n"));
    let answers = item.judge.iter().flat_map(|judge| &judge.answers);
    let answers = answers.map(|answer| format!("{}: {}", if answer.passed { "yes" } else { "no" }, answer.reason));
    page.row("judge", &answers.collect::<Vec<_>>().join("\n"));
    for (index, diff) in diffs.iter().enumerate() {
        if diffs.len() > 1 {
            page.line(&colours.commit, &format!("\nChange {} of {}", index + 1, diffs.len()));
        }
        add_diff(&mut page, diff, colours);
    }
    page.0
}

/// Each line has its number, for a comment to name.
fn add_diff(page: &mut Page, diff: &Diff, colours: &Colours) {
    for file in &diff.files {
        let tags = file.is_test.then_some("test").into_iter().chain(file.remarks.iter().map(String::as_str));
        page.line("", "");
        page.line(&colours.meta, &tags.fold(file.path.clone(), |line, tag| format!("{line} ({tag})")));
        for line in &file.lines {
            let (colour, mark) = match line.kind {
                Kind::Same => ("", " "),
                Kind::Add => (&*colours.new, "+"),
                Kind::Del => (&*colours.old, "-"),
                Kind::Hunk => (&*colours.hunk, ""),
            };
            let number = line.new.map(|number| number.to_string()).unwrap_or_default();
            page.line(colour, &format!("{number:>5} {mark}{}", line.text));
        }
    }
    page.row("", diff.note.as_deref().unwrap_or_default());
}
