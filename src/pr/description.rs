//! Our part of a pull request's description, among the template's and what people have written.

use std::ops::Range;

use crate::document::lines::{Kind, Lines, content_start};
use crate::document::record::front_matter;
use crate::document::splice::with_plain_line_ends;
use crate::error::Result;
use crate::git::{Git, history};
use crate::store::file;
use crate::text::hash;

const BEGIN: &str = "<!-- ctx:begin ";
const END: &str = "<!-- ctx:end -->";
/// In the first mark, while it is ctx that keeps the pull request a draft.
const DRAFT: &str = " draft";
const TEMPLATE: &str = "pull_request_template.md";
const TEMPLATE_FOLDERS: [&str; 5] = [".github/", ".gitea/", ".forgejo/", "", "docs/"];
const SUMMARY_HEADINGS: [&str; 6] = ["summary", "description", "what", "changes", "overview", "purpose"];

/// The repository's template at `commit`. Empty if it has none.
pub fn template(git: &Git, commit: &str) -> Result<String> {
    for folder in TEMPLATE_FOLDERS {
        let listed = git.call(&["ls-tree", "-z", "--name-only", commit, "--", &format!("./{folder}")]).paths()?;
        let is_it =
            |path: &&std::path::PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(TEMPLATE));
        if let Some(path) = listed.iter().find(is_it) {
            let text = file::text(path, git.file_at(commit, path)?.unwrap_or_default())?;
            return Ok(text[content_start(&text) + front_matter(&text).len()..].to_owned());
        }
    }
    Ok(String::new())
}

/// `body` with `text` as our part. Lines that a person has written into that part move below it; `last_text` is what we
/// had written there.
pub fn with_text(body: &str, text: &str, last_text: &str, is_draft: bool) -> String {
    let body = with_plain_line_ends(body);
    let text = &defused(text);
    let last_text = &defused(last_text);
    let block = format!("{BEGIN}{}{} -->\n{text}\n{END}", digest(text), if is_draft { DRAFT } else { "" });
    let Some(Part { range, label, text: old }) = Part::of(&body) else {
        let (above, below) = body.split_at(place_for_summary(&body));
        return format!("{}\n\n{block}\n\n{}", above.trim_end(), below.trim_start_matches('\n')).trim().to_owned();
    };
    let mut theirs = String::new();
    if !label.starts_with(&digest(old)) {
        // Another machine may have written it last. Then more is kept than a person wrote, which loses nothing.
        let ours = if label.starts_with(&digest(last_text)) { last_text } else { text };
        let added = history::added_text(&format!("{ours}\n"), &format!("{old}\n")).unwrap_or(old.to_owned());
        theirs = added.trim_matches('\n').to_owned();
    }
    let gap = if theirs.is_empty() { "" } else { "\n\n" };
    format!("{}{block}{gap}{theirs}{}", &body[..range.start], &body[range.end..]).trim().to_owned()
}

/// A code span in a task's title may hold one of the marks.
fn defused(text: &str) -> String {
    text.trim().replace("<!-- ctx:", "<!--  ctx:")
}

/// As opposed to one that a person has made a draft.
pub fn is_our_draft(body: &str) -> bool {
    Part::of(body).is_some_and(|part| part.label.ends_with(DRAFT))
}

struct Part<'a> {
    /// With its marks.
    range: Range<usize>,
    label: &'a str,
    text: &'a str,
}

impl Part<'_> {
    /// The last pair of marks that is whole. People may have copied or broken one.
    fn of(body: &str) -> Option<Part<'_>> {
        body.rmatch_indices(BEGIN).find_map(|(start, _)| {
            let (inside, _) = body[start + BEGIN.len()..].split_once(END)?;
            let (label, text) = inside.split_once(" -->").filter(|(label, _)| !label.contains(['\n', '<']))?;
            let end = start + BEGIN.len() + inside.len() + END.len();
            Some(Part { range: start..end, label, text: text.trim() })
        })
    }
}

fn digest(text: &str) -> String {
    format!("{:08x}", hash(text.as_bytes()) >> 32)
}

/// Below the template's heading for it, or else at the top.
fn place_for_summary(template: &str) -> usize {
    let mut lines = Lines::new(template).filter(|line| line.kind == Kind::Text);
    let heading = lines.find(|line| {
        let title = line.heading().map(|(_, title)| title.to_lowercase()).unwrap_or_default();
        SUMMARY_HEADINGS.iter().any(|word| title.contains(word))
            && !title.contains("type")
            && !title.contains("kind")
    });
    heading.map_or(0, |line| line.next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_wrote_stays_wherever_they_wrote_it() {
        let template = "## Type of changes\r\n- [ ] Fix\r\n\r\n## Summary\r\n<!-- Say why -->\r\n\r\n## Checklist\r\n- [ ] Docs";
        let first = with_text(template, "One\nTwo", "", true);
        assert!(first.contains("## Summary\n\n<!-- ctx:begin") && is_our_draft(&first), "{first}");
        assert_eq!(with_text(&first.replace('\n', "\r\n"), "One\nTwo", "", true), first);
        let edited = format!(
            "Above\n{}",
            first.replace("Two", "Two\nInside\n\n```\nTwo\n```").replace("[ ] Docs", "[x] Docs")
        );
        let second = with_text(&edited, "Three", "One\nTwo", false);
        for kept in
            ["Above\n", "Three\n<!-- ctx:end -->\n\nInside\n\n```\nTwo\n```\n", "[x] Docs", "<!-- Say why -->"]
        {
            assert!(second.contains(kept), "{second}");
        }
        assert!(!second.contains("One") && !is_our_draft(&second));
        assert_eq!(with_text(&second, "Three", "", false), second);
    }
}
