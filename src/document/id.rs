//! Short ids derived from titles. People store them in `#after:`, so the derivation is fixed.

use std::collections::HashMap;

use crate::text::hash;

const ID_MASK: u64 = 0xff_ffff;

/// Hands out ids within one list. A title seen before, or a clash, moves on to the next id in its series.
#[derive(Default)]
pub struct Ids {
    /// For each id taken, how far the series that starts there has been used.
    taken: HashMap<u32, u64>,
}

impl Ids {
    pub fn with_capacity(capacity: usize) -> Ids {
        Ids { taken: HashMap::with_capacity(capacity) }
    }

    /// Keeps a hand-written id from being derived for another item.
    pub fn reserve(&mut self, prefix: char, id: &str) {
        let digits = id.strip_prefix(prefix).filter(|digits| digits.len() == 6);
        if let Some(number) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
            self.taken.insert(number, 0);
        }
    }

    pub fn derive(&mut self, prefix: char, title: &str) -> String {
        let seed = hash(title.as_bytes());
        let nth = |n: u64| ((seed.wrapping_add(n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) & ID_MASK) as u32;
        let mut number = nth(0);
        if let Some(mut n) = self.taken.insert(number, 0) {
            // The bound only matters for more items than a file can hold.
            while self.taken.contains_key(&number) && n < ID_MASK {
                n += 1;
                number = nth(n);
            }
            self.taken.insert(number, 0);
            self.taken.insert(nth(0), n);
        }
        let mut id = String::with_capacity(7);
        id.push(prefix);
        id.extend((0..6).rev().filter_map(|digit| char::from_digit((number >> (digit * 4)) & 0xf, 16)));
        id
    }
}

/// The id for a new task with this title, and whether it has to be written out to be that task's own.
pub fn for_new_task(title: &str, is_taken: impl Fn(&str) -> bool) -> (String, bool) {
    let mut ids = Ids::default();
    let mut series = std::iter::repeat_with(|| ids.derive('t', title)).enumerate();
    series.find(|(_, id)| !is_taken(id)).map(|(place, id)| (id, place > 0)).unwrap_or_default()
}
