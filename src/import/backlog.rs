//! A Backlog.md folder: a Markdown file for each task, with its fields in YAML at the top.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::KNOWN_FORMS;
use super::record::Record;
use crate::document::lines::{content_start, without_comments};
use crate::document::record::front_matter;
use crate::error::{During, Error, Result};
use crate::store::file;
use crate::text::{count, slug, some_paths};

/// The folder that has `tasks`. `folder` is the project's, its `backlog`, or the `tasks` in that.
pub fn top(folder: &Path) -> Result<PathBuf> {
    let candidates = [folder.join("backlog"), folder.join(".backlog"), folder.into(), folder.join("..")];
    let is_backlog =
        |top: &&PathBuf| top.join("tasks").is_dir() && (!top.ends_with("..") || folder.ends_with("tasks"));
    let unknown = || Error::refused("this folder has no tasks/ of Backlog.md").hint(KNOWN_FORMS);
    let top = candidates.iter().find(is_backlog).ok_or_else(unknown)?;
    top.canonicalize().during("open", top)
}

/// Backlog.md takes the last of a project's statuses for finished.
fn last_status(top: &Path) -> Result<Option<Value>> {
    let path = top.join("config.yml");
    let Some(text) = file::read(&path)? else { return Ok(None) };
    let config: Value = serde_saphyr::from_str(&text[content_start(&text)..]).during("read", &path)?;
    Ok(config["statuses"].as_array().and_then(|statuses| statuses.last().cloned()))
}

pub fn records(top: &Path, remarks: &mut Vec<String>) -> Result<Vec<Record>> {
    let last_status = last_status(top)?;
    let is_last = |status: &Value| {
        let names = status.as_str().zip(last_status.as_ref().and_then(Value::as_str));
        names.is_some_and(|(own, last)| slug(own) == slug(last))
    };
    let mut records = Vec::new();
    let mut others = Vec::new();
    for path in ["completed", "tasks"].iter().flat_map(|name| file::markdown_below(&top.join(name))) {
        match record(&file::read_required(&path)?).during("import", &path)? {
            Some(mut record) => {
                if path.starts_with(top.join("completed")) || record.get("status").is_some_and(is_last) {
                    record.insert("status".into(), "done".into());
                }
                records.push(record);
            }
            None if file::file_name(&path).eq_ignore_ascii_case("readme.md") => {}
            None => others.push(path),
        }
    }
    remarks.extend(
        (!others.is_empty()).then(|| {
            format!("these files have no fields at the top, and are left out: {}", some_paths(&others, 8))
        }),
    );
    for name in ["drafts", "archive"] {
        let files = file::markdown_below(&top.join(name)).len();
        remarks.extend((files > 0).then(|| format!("{name}/ is left out, with {}", count(files, "file"))));
    }
    let own_number = |record: &Record| record.get("id").map(numbers).unwrap_or_default();
    records.sort_by_cached_key(own_number);
    // A project can change its prefix, and links keep the old one.
    let ids: HashMap<_, _> =
        records.iter().filter_map(|record| Some((own_number(record), record.get("id")?.clone()))).collect();
    let rename = |link: &mut Value| {
        *link = ids.get(&numbers(link)).filter(|_| !numbers(link).is_empty()).unwrap_or(link).clone()
    };
    for record in &mut records {
        record.get_mut("parent_task_id").into_iter().for_each(rename);
        record.get_mut("dependencies").and_then(Value::as_array_mut).into_iter().flatten().for_each(rename);
    }
    Ok(records)
}

/// `[100, 1]` of `task-100.01`.
fn numbers(id: &Value) -> Vec<u64> {
    let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
    id.rsplit('-').next().unwrap_or_default().split('.').filter_map(|part| part.parse().ok()).collect()
}

/// The task in one file. `None` if the file has no fields.
pub fn record(text: &str) -> Result<Option<Record>, serde_saphyr::Error> {
    let front = front_matter(text);
    if front.is_empty() {
        return Ok(None);
    }
    // Backlog.md takes `assignee: @ann`, which YAML does not.
    let line = |line: &str| match line.split_once(':') {
        Some((key @ ("assignee" | "reporter"), names)) if names.contains('@') => format!("{key}: someone\n"),
        _ => format!("{}\n", line.replacen("- @", "- ", 1)),
    };
    let yaml: String =
        front.split(['\r', '\n']).filter(|line| !line.is_empty() && line.trim_end() != "---").map(line).collect();
    let mut record: Record = serde_saphyr::from_str(&yaml)?;
    record.insert("body".into(), without_comments(&text[content_start(text) + front.len()..]).into());
    Ok(Some(record))
}
