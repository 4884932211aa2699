//! Views of the project and its runs, for people and programs. Nothing here changes a file.

mod added;
mod agents;
pub mod html;
pub mod live;
pub mod pull_request;
pub mod remote;
pub mod run;
pub mod status;
mod verdict;
