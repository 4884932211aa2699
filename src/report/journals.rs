//! The summaries of runs, each read only from where it was last left.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::journal::summary::Summary;
use crate::journal::{RunDir, Tail};
use crate::project::Runs;

#[derive(Default)]
pub struct Journals(HashMap<String, (Tail, Arc<Summary>)>);

impl Journals {
    pub fn summary(&mut self, runs: &Runs, run: &RunDir) -> Result<Arc<Summary>> {
        let (mut tail, mut summary) = match self.0.remove(&run.id) {
            Some(known) => known,
            None => (Tail::open(run)?, Arc::default()),
        };
        while let Some(record) = tail.next_record()? {
            Arc::make_mut(&mut summary).apply(&record);
        }
        self.0.insert(run.id.clone(), (tail, summary.clone()));
        if summary.finish.is_none() && runs.live().all(|live| live.record.id != run.id) {
            Arc::make_mut(&mut summary).mark_dead();
        }
        Ok(summary)
    }
}
