//! Keeping the start and the end of output of any size.

use std::collections::VecDeque;

use crate::secret;
use crate::text::printable;

pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    head_limit: usize,
    tail_limit: usize,
    total: u64,
}

impl Capture {
    pub fn new(head_limit: usize, tail_limit: usize) -> Capture {
        Capture { head: Vec::new(), tail: VecDeque::new(), head_limit, tail_limit, total: 0 }
    }

    /// Enough of a check's output to act on: the first error is near the start, and the summary at the end.
    pub fn of_check() -> Capture {
        Capture::new(2 << 10, 6 << 10)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend_from_slice(first);
        let rest = &rest[rest.len().saturating_sub(self.tail_limit)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.tail_limit));
        self.tail.extend(rest);
    }

    pub fn bytes(&self) -> Vec<u8> {
        let left_out = self.total - (self.head.len() + self.tail.len()) as u64;
        let gap = if left_out > 0 { format!("\n[… {left_out} bytes left out …]\n") } else { String::new() };
        let (front, back) = self.tail.as_slices();
        [&self.head, gap.as_bytes(), front, back].concat()
    }

    /// Safe to show and to store.
    pub fn text(&self) -> String {
        secret::redact(&printable(String::from_utf8_lossy(&self.bytes()).trim()))
    }
}
