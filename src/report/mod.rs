//! Views of the project and its runs, for people and programs.

mod added;
mod agents;
pub mod diff;
pub mod diff_html;
pub mod html;
pub mod journals;
pub mod live;
pub mod pull_request;
pub mod remote;
pub mod review;
pub mod run;
pub mod runs;
pub mod status;
pub mod verdict;
