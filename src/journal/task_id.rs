//! What an agent can be set to work on.

use serde::{Deserialize, Serialize};

const UNTIL: &str = "(until)";

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum TaskId {
    InPlan(String),
    /// Making the final checks pass, which is all that a run with `--goal` does.
    #[default]
    Until,
}

impl From<String> for TaskId {
    fn from(id: String) -> TaskId {
        if id == UNTIL { TaskId::Until } else { TaskId::InPlan(id) }
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> String {
        (*id).to_owned()
    }
}

impl std::ops::Deref for TaskId {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            TaskId::InPlan(id) => id,
            TaskId::Until => UNTIL,
        }
    }
}
