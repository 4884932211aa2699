//! Tests through the real binary, with real files, git and processes.

mod add;
mod corpus;
mod init;
mod loop_script;
mod mcp;
mod real_agents;
mod recall;
mod release;
mod report;
mod run_agents;
mod run_exact;
mod run_owner;
mod run_owners_git;
mod run_processes;
mod run_resume;
mod run_tree;
mod run_verdicts;
mod sharing;
mod store;
mod support;
mod sweep;
mod tasks;
mod terminal;
mod upkeep;
mod watch;
