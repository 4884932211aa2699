//! Writing generated files without losing what is there.

use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Transaction;
use crate::document::marked::Markers;
use crate::document::splice::with_plain_line_ends;
use crate::error::{During, Result};

/// What became of one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Written {
    Created,
    /// With the name of the copy.
    Replaced(String),
    Merged,
    /// It differs from ours, and stays.
    Kept,
    /// It has a marked block that differs from ours, and stays.
    OtherBlock,
    Unchanged,
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Written::Created => "created",
            Written::Replaced(_) => "replaced",
            Written::Merged => "merged",
            Written::Kept | Written::OtherBlock | Written::Unchanged => "kept",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfPresent {
    Keep,
    SaveAndReplace,
}

impl Transaction<'_> {
    /// A text that starts with `#!` is made executable.
    pub fn generate(&mut self, path: &Path, text: &str, if_present: IfPresent) -> Result<Written> {
        if if_present == IfPresent::Keep && path.exists() {
            return Ok(Written::Kept);
        }
        let written = match self.read(path)? {
            None => Written::Created,
            Some(existing) if *existing == text => Written::Unchanged,
            Some(_) => {
                let copy = self.back_up(path)?;
                Written::Replaced(self.store.name(&copy))
            }
        };
        self.write(path, text.to_owned())?;
        if text.starts_with("#!") {
            let path = path.to_owned();
            self.then(move || make_executable(path));
        }
        Ok(written)
    }

    /// Adds a marked block to an existing file. A block that is already there may have been edited, and stays.
    pub fn merge_block(&mut self, path: &Path, markers: Markers, content: &str) -> Result<Written> {
        let existing = self.read_for_edit(path, "")?;
        if with_plain_line_ends(&existing).contains(content.trim()) {
            return Ok(Written::Unchanged);
        }
        if markers.locate(&existing).is_some() {
            return Ok(Written::OtherBlock);
        }
        self.write(path, markers.set(&existing, content))?;
        Ok(Written::Merged)
    }
}

fn make_executable(path: PathBuf) -> Result<()> {
    let mode = path.metadata().during("read", &path)?.permissions().mode();
    let wherever_readable = (mode & 0o444) >> 2;
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode | wherever_readable))
        .during("write", &path)
}
