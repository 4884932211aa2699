//! One copy of each large file's content. A landing holds the memory of eight commits, in which it is mostly the same.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;

const LARGE: usize = 1 << 20;

static IN_USE: Mutex<Vec<Weak<Vec<u8>>>> = Mutex::new(Vec::new());

struct Content(Arc<Vec<u8>>);

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn intern(content: Vec<u8>) -> Bytes {
    if content.len() < LARGE {
        return content.into();
    }
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    in_use.retain(|known| known.strong_count() > 0);
    if let Some(same) = in_use.iter().filter_map(Weak::upgrade).find(|known| **known == content) {
        return Bytes::from_owner(Content(same));
    }
    let new = Arc::new(content);
    in_use.push(Arc::downgrade(&new));
    Bytes::from_owner(Content(new))
}

#[test]
fn only_equal_contents_are_shared() {
    let [first, second, other] = [1, 1, 2].map(|byte| intern(vec![byte; LARGE]));
    assert_eq!(first.as_ptr(), second.as_ptr());
    assert_eq!((first[0], other[0]), (1, 2));
}
