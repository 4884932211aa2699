//! The Agent Client Protocol, version 1: JSON-RPC on the agent's standard input and output, one message a line.

mod client;
mod decode;

pub use client::Client;
pub use decode::{decode, opens_session};
