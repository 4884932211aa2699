//! Reading the tasks of other trackers. Each form becomes a list of JSON records, and one reader takes those.

pub mod backlog;
mod record;

use std::path::Path;

use serde_json::Value;

use self::record::{Reader, Record};
use crate::document::plan_edit::NewTask;
use crate::error::{Error, Result};
use crate::text::{count, slug};

pub const KNOWN_FORMS: &str = "ctx reads Markdown with boxes, prd.json (userStories, or an array), task-master's \
    tasks.json, beads' issues.jsonl, a Backlog.md folder, and the JSON of `gh issue list`";

pub struct Tracker {
    /// Tells its ids from the same ids of another tracker.
    pub source: String,
    pub tasks: Vec<NewTask>,
    /// A sentence for each thing that was not taken, or was taken for something else.
    pub remarks: Vec<String>,
}

/// What `gh issue list` stops at, unless it is given a limit.
const GH_USUAL_LIMIT: usize = 30;

/// `name_of` gives a path's name in the project.
pub fn read_folder(folder: &Path, name_of: impl Fn(&Path) -> String) -> Result<Tracker> {
    let top = backlog::top(folder)?;
    let mut reader = Reader::new("Backlog");
    reader.origin = Some(name_of(&top));
    for record in backlog::records(&top, &mut reader.remarks)? {
        reader.read(record, None)?;
    }
    Ok(reader.finish("backlog"))
}

/// Whether `text` is meant as JSON. Markdown may start with a link or a box.
pub fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with('{')
        || text
            .strip_prefix('[')
            .is_some_and(|rest| rest.trim_start().starts_with(['{', '"']) || rest.trim() == "]")
}

/// One JSON value, or one on each line. `file` is its name in the project, if it has one.
pub fn read_json(text: &str, file: Option<String>) -> Result<Tracker> {
    let values = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>();
    let values = values.map_err(|cause| Error::refused(format!("this is not JSON: {cause}")))?;
    let unknown = || Error::refused("this form is not known").hint(KNOWN_FORMS);
    let is_bead = |item: &Value| item.get("issue_type").or(item.pointer("/dependencies/0/depends_on_id")).is_some();
    match &values[..] {
        [Value::Array(items)] if items.iter().any(|item| item.get("number").is_some()) => github(items),
        [Value::Array(items)] if items.iter().any(is_bead) => beads(items),
        [Value::Array(items)] => stories(items, &Record::new()),
        [Value::Object(top)] if !top.contains_key("id") => match top.get("userStories").or(top.get("stories")) {
            Some(Value::Array(items)) => stories(items, top),
            _ => task_master(top, file)?.ok_or_else(unknown),
        },
        lines if lines.iter().all(|line| line.get("id").or(line.get("_type")).is_some()) => beads(lines),
        _ => Err(unknown()),
    }
}

fn records(items: &[Value]) -> Result<Vec<Record>> {
    let record = |(index, item): (usize, &Value)| {
        let not_one =
            || Error::refused(format!("item {} of the list is not an object", index + 1)).hint(KNOWN_FORMS);
        item.as_object().cloned().ok_or_else(not_one)
    };
    items.iter().enumerate().map(record).collect()
}

/// A `prd.json`. A priority that is a number is a rank: the lowest is done first.
fn stories(items: &[Value], top: &Record) -> Result<Tracker> {
    let named = |key| top.get(key).and_then(Value::as_str).filter(|name| !name.trim().is_empty());
    let mut reader = Reader::new(named("project").unwrap_or("User stories"));
    reader.name_unread(
        top.keys().filter(|key| !["userStories", "stories", "project", "branchName"].contains(&&***key)),
    );
    let mut stories: Vec<(f64, Record)> = Vec::new();
    for mut story in records(items)? {
        let rank = story.get("priority").and_then(record::number);
        if rank.is_some() {
            story.shift_remove("priority");
        }
        stories.push((rank.unwrap_or(f64::MAX), story));
    }
    stories.sort_by(|a, b| a.0.total_cmp(&b.0));
    reader.prefix = "story-".into();
    stories.into_iter().try_for_each(|(_, story)| reader.read(story, None))?;
    // Each feature's file starts again at US-001.
    let feature = named("branchName").or(named("project")).map(|name| format!("-{}", slug(name)));
    Ok(reader.finish(&format!("prd{}", feature.unwrap_or_default())))
}

/// Its lists are called tags. The first releases had only one, with no name.
fn task_master(top: &Record, file: Option<String>) -> Result<Option<Tracker>> {
    let tagged = top.iter().filter_map(|(tag, list)| Some((tag.as_str(), list.get("tasks")?.as_array()?)));
    let lists: Vec<_> =
        top.get("tasks").and_then(Value::as_array).map(|list| ("master", list)).into_iter().chain(tagged).collect();
    let mut reader = Reader::new("");
    reader.origin = file;
    for (tag, list) in &lists {
        (reader.section, reader.prefix) = match *tag {
            "master" => ("Task Master".into(), "tm-".into()),
            _ => ((*tag).into(), format!("{}-", slug(tag))),
        };
        records(list)?.into_iter().try_for_each(|task| reader.read(task, None))?;
    }
    Ok((!lists.is_empty()).then(|| reader.finish("task-master")))
}

fn beads(lines: &[Value]) -> Result<Tracker> {
    let mut reader = Reader::new("Beads");
    let mut issues = records(lines)?;
    let others = issues.extract_if(.., |line| line.get("_type").is_some_and(|kind| kind != "issue")).count();
    if others > 0 {
        reader.remarks.push(format!("left out, as no issue: {}", count(others, "line")));
    }
    // Its five priorities become three, and the order keeps the rest.
    issues.sort_by_key(|issue| issue.get("priority").and_then(record::number).map_or(2, |rank| rank as u64));
    issues.into_iter().try_for_each(|issue| reader.read(issue, None))?;
    Ok(reader.finish("beads"))
}

/// `gh` lists the newest first.
fn github(items: &[Value]) -> Result<Tracker> {
    let mut reader = Reader::new("GitHub issues");
    reader.prefix = "gh-".into();
    let mut issues = records(items)?;
    if issues.len() == GH_USUAL_LIMIT {
        reader.remarks.push(format!("gh stops at {GH_USUAL_LIMIT} issues unless it is given --limit"));
    }
    if issues.iter().any(|issue| !issue.contains_key("url")) {
        reader
            .remarks
            .push("ask gh for the field `url` too: it tells one repository's issues from another's".into());
    }
    issues.sort_by_key(|issue| issue.get("number").and_then(record::number).map(|number| number as u64));
    issues.into_iter().try_for_each(|issue| reader.read(issue, None))?;
    Ok(reader.finish("github"))
}
