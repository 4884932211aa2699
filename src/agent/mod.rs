//! Agent CLIs: how to start each, and how to read what it prints.

mod aider;
mod claude;
mod codex;
pub mod event;
mod gemini;
mod opencode;
pub mod stream;
pub mod tool;

#[cfg(test)]
mod tests;
