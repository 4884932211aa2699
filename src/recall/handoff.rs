//! Whose handoff a session starts from.

use crate::document::lines::without_comments;
use crate::document::marked::HANDOFF;
use crate::git::Git;
use crate::store::update::Author;
use crate::store::{SESSIONS, STATUS, Store};

/// How far back among the sessions one's own handoff is looked for.
const MOST_PAGES: usize = 300;

/// Who is working here, as git knows them.
pub fn author(store: &Store) -> Option<Author> {
    let git = Git::at(&store.root);
    let ident = git.call(&["var", "GIT_AUTHOR_IDENT"]).text().ok()?;
    let branch = git.current_branch().ok().flatten();
    Some(Author {
        name: ident[..=ident.rfind('>')?].to_owned(),
        branch: branch.map(|name| name.trim_start_matches("refs/heads/").to_owned()),
    })
}

/// The latest of all, a person's or a run's. A file without the block is a handoff as a whole.
pub fn in_status(store: &Store) -> String {
    let status = store.read(&store.path(STATUS)).ok().flatten().unwrap_or_default();
    HANDOFF.content(&status).unwrap_or(&status).to_owned()
}

/// `latest` below the caller's own last handoff, unless it is that one.
pub fn after_own(store: &Store, latest: String) -> String {
    let Some(own) = own(store) else { return latest };
    let (title, text) = own.split_once("\n\n").unwrap_or_default();
    let signature = title.trim_start_matches("# Handoff ");
    if latest.contains(signature) {
        return latest;
    }
    let own = format!("**Your handoff** {signature}:\n\n{}", without_comments(text));
    if latest.is_empty() { own } else { format!("{own}\n\nAlso in {STATUS}:\n\n{latest}") }
}

/// The page of the newest that was written on this branch, or else on any.
fn own(store: &Store) -> Option<String> {
    let paths = store.markdown_in(&store.path(SESSIONS));
    let pages = paths.iter().rev().take(MOST_PAGES).filter_map(|path| store.read(path).ok()?);
    let title = |page: &String| page.lines().next().unwrap_or_default().to_owned();
    let mut pages: Vec<String> =
        pages.filter(|page| page.starts_with("# Handoff of ") && title(page).contains(" by ")).collect();
    let author = pages.first().and_then(|_| author(store))?;
    let anywhere = Author { branch: None, ..author.clone() }.byline();
    pages.retain(|page| title(page).contains(&anywhere));
    let here = pages.iter().position(|page| title(page).ends_with(&author.byline()));
    pages.into_iter().nth(here.unwrap_or(0)).map(|page| page.replace("\r\n", "\n"))
}
