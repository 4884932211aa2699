//! Making an agent's `summary` tag fit for a commit message.

use crate::journal::Account;
use crate::protocol::Tag;
use crate::secret::redact;
use crate::settings::Settings;
use crate::text::{clip, excerpt, printable, strip_prefix_ignoring_case, without_tags, wrap};

const LONGEST_BODY: usize = 4000;
const WIDTH: usize = 72;
/// What is below these is on one machine only.
const LOCAL_FOLDERS: [&str; 6] = ["/home/", "/Users/", "/root/", "/tmp/", "/private/", "/var/folders/"];

pub fn read(tag: &Tag, settings: &Settings) -> Account {
    let tops = settings.work_trees.iter().flat_map(|(owners, own)| [own, owners]).chain([&settings.store.root]);
    let tops: Vec<String> = tops.map(|top| format!("{}/", top.display())).collect();
    let clean = |text: &str| {
        let text = tops.iter().fold(redact(&printable(text)), |text, top| text.replace(top, ""));
        without_tags(&text.split_inclusive(char::is_whitespace).map(without_local_folder).collect::<String>())
    };
    let body = clean(&tag.body);
    let lines = body.lines().filter(|line| !is_not_its_to_say(line.trim()));
    let lines: Vec<String> =
        lines.map(|line| if line.len() > WIDTH { wrap(line, WIDTH) } else { line.into() }).collect();
    Account {
        title: excerpt(&clean(tag.attribute("title").unwrap_or_default()), 200),
        body: clip(lines.join("\n").trim(), LONGEST_BODY).into_owned(),
    }
}

fn without_local_folder(word: &str) -> String {
    let (before, path) = word.split_at(word.find('/').unwrap_or(0));
    let is_local =
        !before.ends_with(char::is_alphanumeric) && LOCAL_FOLDERS.iter().any(|top| path.starts_with(top));
    match path.rsplit_once('/') {
        Some((_, name)) if is_local => format!("{before}{name}"),
        _ => word.to_owned(),
    }
}

/// Trailers that vouch for something, signals, and the line at which `git am` and `git log` end a message.
fn is_not_its_to_say(line: &str) -> bool {
    let starts = ["Ctx-", "Signed-off-by:", "Reviewed-by:", "Acked-by:", "Tested-by:", "SYSTEM_", "---"];
    starts.iter().any(|start| strip_prefix_ignoring_case(line, start).is_some())
}
