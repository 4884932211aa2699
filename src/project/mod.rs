//! A project as its owner's commands see it: the runs of its repository, and the memory on their branches.

pub mod advance;
pub mod branch;
pub mod memory;
pub mod merge;
mod migrate;
pub mod prune;
mod runs;
pub mod unlanded;

pub use runs::{Run, Runs};
