//! How a run learns which changes to the task file are the owner's.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::store::file;
use crate::store::update::Update;

/// Sent and received under the store's lock, so the run sees a change to a file together with its message.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The owner made this change, so it stands. `plan` is as `Store::portable` gives it.
    Owner { plan: PathBuf, update: Box<Update> },
    /// Someone other than the owner says that this task is done.
    Claim { id: String },
}

pub struct Inbox(PathBuf);

impl Inbox {
    pub(super) fn at(path: PathBuf) -> Inbox {
        Inbox(path)
    }

    pub fn send(&self, message: &Message) -> Result<()> {
        file::append_record(&self.0, message)
    }

    pub fn read(&self) -> Result<Vec<Message>> {
        Ok(file::read_records(&self.0)?.whole)
    }

    /// If a message was cut short, the file is kept, and this returns where.
    pub fn clear(&self) -> Result<Option<PathBuf>> {
        if !file::read_records::<Message>(&self.0)?.is_torn {
            return file::remove(&self.0).map(|()| None);
        }
        let kept = file::unused(&self.0.with_file_name("inbox-damaged.jsonl"));
        file::move_aside(&self.0, &kept)?;
        Ok(Some(kept))
    }
}
