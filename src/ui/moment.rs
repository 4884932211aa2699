//! What each screen is made from: the project as it is, and what the browser wants of it.

use serde::{Deserialize, Serialize};

use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::project::{Project, View};
use crate::report::diff_html::Layout;
use crate::report::review::Review;
use crate::text::hash;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Screen {
    Review,
    Plan,
    Memory,
    #[default]
    #[serde(other)]
    Runs,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    pub screen: Screen,
    pub task: Option<String>,
    pub layout: Layout,
    /// Words to search for.
    pub q: String,
    /// The generation that the browser shows, and whether a run was going on in it.
    pub after: Option<u64>,
    pub is_live: bool,
    /// The key of the diff that it shows, which need not be sent again.
    pub diff: String,
}

/// The project as it is at one moment.
pub struct Moment {
    pub project: Project,
    pub view: View,
    pub queue: Queue,
    pub review: Review,
}

impl Moment {
    /// It is another once anything in the task has changed.
    pub fn version(&self, task: &Task) -> String {
        format!("{:x}", hash(self.queue.plan.own_text(task).trim_end().as_bytes()))
    }

    pub fn version_of(&self, id: &str) -> Option<String> {
        self.queue.plan.get(id).map(|task| self.version(task))
    }
}
