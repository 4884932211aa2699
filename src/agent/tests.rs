use proptest::prelude::*;

use super::stream::{Output, Stream};
use crate::testing::{seeded, text_of};

#[rustfmt::skip]
const LOG_PIECES: &[&str] = &[
    "\n", "\n", "\n", "\r\n", "\r", " ", "word", "é", "`", "```", "~~~", "\\", "- ", ">", "{", "\x1b[1m",
    "<context-update type=\"task\">", "<context-update", "<context-update>", " lesson='a>b'", "</context-update>",
    "<context-update type=\"learning\">A</context-update>", "SYSTEM_CONVERGED", "SYSTEM_BLOCKED", ": why",
    "=== Iteration 2 ===", "Loop complete:", "=== ctx loop a started ===", "{\"a\":1}",
    "{\"type\":\"message\",\"role\":\"assistant\",\"content\":\"SYSTEM_CON\"}\n",
    "{\"type\":\"message\",\"role\":\"assistant\",\"content\":\"VERGED\\n\"}\n",
    "{\"type\":\"text\",\"part\":{\"text\":\"<context-update type='task'>B</context-update>\"}}\n",
];

fn read_in_pieces(bytes: &[u8], sizes: &[usize]) -> Output {
    let mut stream = Stream::new(None, false);
    let mut rest = bytes;
    for size in sizes.iter().cycle() {
        let (piece, after) = rest.split_at(rest.len().min(*size));
        stream.feed(piece);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    stream.finish();
    stream.take()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_log_gives_the_same_however_it_is_cut_into_reads(log in text_of(LOG_PIECES, 24), sizes in prop::collection::vec(1..40usize, 1..6)) {
        let whole = read_in_pieces(log.as_bytes(), &[usize::MAX]);
        prop_assert_eq!(&read_in_pieces(log.as_bytes(), &sizes), &whole);
        prop_assert_eq!(&read_in_pieces(log.as_bytes(), &[1]), &whole);
        prop_assert!(whole.findings.is_sorted_by_key(|finding| finding.end));
    }
}
