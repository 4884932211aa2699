//! Tests through the real binary, with real files, git and processes.

mod add;
mod corpus;
mod init;
mod loop_script;
mod real_agents;
mod run_agents;
mod run_processes;
mod run_tree;
mod run_verdicts;
mod store;
mod support;
mod tasks;
mod terminal;
mod watch;
