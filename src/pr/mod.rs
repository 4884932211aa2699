//! From an issue to a pull request that is ready to merge: `ctx pr`, `ctx run --pr` and `ctx run --issues`.
//!
//! What has been dealt with is read anew each time from the branch's tasks and from the marks in our own comments.
//! So after a kill, or on another machine, the same command goes on and repeats nothing.

mod checks;
mod comments;
pub mod description;
mod follower;
mod issue;
pub mod log;
mod marks;
mod next;
mod publish;
mod rounds;
mod session;
mod supervisor;
mod tasks;

pub use publish::{preflight, propose};
pub use rounds::Launcher;
pub use session::{Output, Session};
pub use supervisor::{Options, Supervisor};
