//! Agent CLIs: how to start each, and how to read what it prints.

mod aider;
mod claude;
mod codex;
pub mod event;
mod gemini;
mod opencode;
pub mod session;
pub mod stream;
pub mod tool;
pub mod trouble;

pub use aider::LITTER_PREFIX;
pub use gemini::PASSED_PREFIX;

#[cfg(test)]
mod tests;
