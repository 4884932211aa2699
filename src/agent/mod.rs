//! Agent CLIs: how to start each, and how to read what it prints.

mod aider;
mod claude;
mod codex;
mod copilot;
pub mod event;
mod gemini;
mod opencode;
mod reading;
pub mod session;
pub mod stream;
pub mod tool;
mod transcript;
pub mod trouble;

pub use aider::LITTER_PREFIX;
pub use gemini::{HIDES_VARIABLES, PASSED_PREFIX};

#[cfg(test)]
mod tests;
