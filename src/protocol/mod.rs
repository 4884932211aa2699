//! What agents and loops say: tags, signals and the lines that frame a loop. No I/O.

mod line;
mod scanner;
mod tag;

pub use line::{Marker, Signal};
pub use scanner::{Finding, Item, Position, Scanner};
pub use tag::{MAX_TAG_BYTES, Tag};

#[cfg(test)]
mod tests;
