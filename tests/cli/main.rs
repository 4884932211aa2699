//! Tests through the real binary, with real files, git and processes.

mod add;
mod corpus;
mod init;
mod loop_script;
mod real_agents;
mod store;
mod support;
mod tasks;
mod watch;
