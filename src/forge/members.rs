//! Whose words are work.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::model::Forge;
use crate::error::Result;

/// A right that is given or taken away counts after this at the latest.
const REMEMBERED: Duration = Duration::from_secs(600);

pub struct Members {
    /// Those that the owner has named.
    trusted: Vec<String>,
    known: RefCell<HashMap<String, (bool, Instant)>>,
}

impl Members {
    pub fn new(trusted: &[String]) -> Members {
        Members { trusted: trusted.to_vec(), known: RefCell::default() }
    }

    pub fn is_trusted(&self, login: &str) -> bool {
        let app = login.strip_suffix("[bot]");
        let is_meant =
            |name: &String| [Some(login), app].into_iter().flatten().any(|own| own.eq_ignore_ascii_case(name));
        self.trusted.iter().any(is_meant)
    }

    pub fn includes(&self, forge: &dyn Forge, login: &str) -> Result<bool> {
        if self.is_trusted(login) {
            return Ok(true);
        }
        if login.is_empty() || login.ends_with("[bot]") {
            return Ok(false);
        }
        if let Some((can_write, asked)) = self.known.borrow().get(login)
            && asked.elapsed() < REMEMBERED
        {
            return Ok(*can_write);
        }
        let can_write = forge.can_write(login)?;
        self.known.borrow_mut().insert(login.to_owned(), (can_write, Instant::now()));
        Ok(can_write)
    }
}
