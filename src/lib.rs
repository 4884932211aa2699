//! `ctx`: Markdown memory for coding agents, and a loop that cannot be talked into "done".
//!
//! The public interface is the command line, its JSON, MCP and the files. This library exports only the entry
//! point, so that the inside stays free to change. `docs/architecture.md` describes the layers.

mod action;
mod agent;
mod cli;
mod clock;
mod demo;
mod document;
mod drift;
mod error;
mod forge;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod git;
mod http;
mod import;
mod journal;
mod mcp;
mod planner;
mod pr;
mod process;
mod project;
mod protocol;
mod recall;
mod report;
mod results;
mod run;
mod sandbox;
mod secret;
mod settings;
mod setup;
mod store;
mod template;
#[cfg(test)]
mod testing;
mod text;
mod ui;
mod watch;

pub use cli::main;
