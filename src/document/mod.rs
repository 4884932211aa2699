//! Markdown to byte ranges, and edits as splices. No I/O.

mod by_hand;
pub mod close;
pub mod convention;
pub mod dialect;
pub mod entry;
pub mod entry_edit;
pub mod escape;
pub mod id;
pub mod index;
pub mod inline;
pub mod lines;
pub mod marked;
pub mod merge;
pub mod outline;
pub mod plan;
pub mod plan_edit;
pub mod plan_import;
mod plan_read;
pub mod plan_restore;
pub mod query;
pub mod queue;
pub mod record;
pub mod revision;
pub mod splice;
pub mod task;
pub mod task_edit;
pub mod tracked;
pub mod waves;
pub mod work;

#[cfg(test)]
mod tests;
