//! A query's terms, and counting them in a text.
//!
//! Documents are never split into words. One automaton jumps to the places where a term could start, and only
//! the words there are stemmed, so search needs no index to be fast.

use std::borrow::Cow;
use std::collections::HashMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

const MAX_TERMS: usize = 48;
/// What a longer word counts for when a term is only its start, as "auth" is of "authentication".
const PREFIX_WEIGHT: f32 = 0.3;
const STOP_WORDS: &str = "a an and are as at be but by can do does for from has have how i if in into is it its no not of on or \
    our should so that the their then there these this to us was we were what when which who why will with would you your";

pub struct Terms {
    stems: Vec<String>,
    starts: Option<AhoCorasick>,
}

/// Lower case for all but ASCII, whose case marks the parts of identifiers, and no accents.
fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let mut folded = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\0'..='\u{7f}' | '\u{4e00}'..='\u{9fff}' => folded.push(c),
            // The Russian stemmer knows endings by it.
            'й' | 'Й' => folded.push('й'),
            'ß' => folded.push_str("ss"),
            'ø' | 'Ø' => folded.push('o'),
            'ł' | 'Ł' => folded.push('l'),
            _ => decompose_compatible(c, |part| match part {
                _ if part.is_ascii() => folded.push(part),
                _ if is_combining_mark(part) => {}
                _ => folded.extend(part.to_lowercase()),
            }),
        }
    }
    Cow::Owned(folded)
}

/// Scripts that are written without spaces, or whose words take endings, are matched by pairs of characters.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1100}'..='\u{11ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}

/// Whether a part of an identifier starts at `at`, inside a word: `parse|Config`, `HTTP|Server`, `utf|8`.
fn splits_at(text: &[u8], at: usize) -> bool {
    let before = text[at - 1];
    let here = text[at];
    let starts_capitalised = || {
        before.is_ascii_uppercase()
            && text.get(at + 1).is_some_and(u8::is_ascii_lowercase)
            && text.get(at + 2).is_some_and(u8::is_ascii_lowercase)
    };
    (here.is_ascii_uppercase() && (before.is_ascii_lowercase() || starts_capitalised()))
        || (before.is_ascii() && here.is_ascii() && before.is_ascii_digit() != here.is_ascii_digit())
}

fn parts(word: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = (1..=word.len())
        .filter(|&at| at == word.len() || (word.is_char_boundary(at) && splits_at(word.as_bytes(), at)));
    ends.map(move |end| &word[std::mem::replace(&mut start, end)..end])
}

/// Names whose marks are part of them, each with a word that stands for it.
const SYMBOL_NAMES: [(&str, &str); 3] = [("c++", "cpp"), ("c#", "csharp"), ("f#", "fsharp")];

fn symbol_name(rest: &str) -> Option<(&'static str, &'static str)> {
    SYMBOL_NAMES.into_iter().find(|(name, _)| crate::text::strip_prefix_ignoring_case(rest, name).is_some())
}

fn is_arabic(c: char) -> bool {
    matches!(c, '\u{600}'..='\u{6ff}')
}

/// Where British and American spelling may differ: after the start of `col|our`, `organ|ise` and `anal|yse`.
const SPELLINGS: [(&str, &str); 3] = [("our", "or"), ("iz", "is"), ("yz", "ys")];
const SHORTEST_START: usize = 3;

/// Of a word in lower case.
fn stem(word: &str) -> String {
    let algorithm = match word.chars().next() {
        Some('а'..='я') => Algorithm::Russian,
        Some(first) if is_arabic(first) => Algorithm::Arabic,
        _ => Algorithm::English,
    };
    let (start, rest) = word.split_at(word.floor_char_boundary(SHORTEST_START));
    let rest = SPELLINGS.iter().fold(rest.to_owned(), |rest, (other, usual)| rest.replace(other, usual));
    let stem = Stemmer::create(algorithm).stem(&format!("{start}{rest}")).into_owned();
    if stem.is_empty() { word.to_owned() } else { stem }
}

/// What every word with this stem starts with.
fn start_of(stem: &str) -> &str {
    let from = stem.floor_char_boundary(SHORTEST_START);
    let differs = SPELLINGS.iter().filter_map(|(_, usual)| stem[from..].find(usual)).min();
    // A stem may end in a letter that its words lack: "happi" for happy, "make" for making.
    let whole = || stem.strip_suffix(['i', 'e']).filter(|start| start.len() > 1).unwrap_or(stem);
    differs.map_or_else(whole, |at| &stem[..=from + at])
}

/// The stems of a title's words, sorted, for telling whether two titles say the same. Negations count.
pub fn gist(title: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let title = fold(title).to_ascii_lowercase();
    let is_noise = |word: &&str| {
        word.is_empty() || (!["no", "not"].contains(word) && STOP_WORDS.split(' ').any(|stop| stop == *word))
    };
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_noise(word));
    let stems: std::collections::BTreeSet<String> = words.map(|word| stemmer.stem(word).into_owned()).collect();
    stems.into_iter().collect()
}

impl Terms {
    pub fn of(query: &str) -> Terms {
        let query = fold(&query[..query.floor_char_boundary(4096)]);
        let mut words: Vec<String> = Vec::new();
        let mut letters = Vec::new();
        for word in query.split(|c| !is_word_char(c)).filter(|word| !word.is_empty()) {
            let at = word.as_ptr().addr() - query.as_ptr().addr();
            let word = symbol_name(&query[at..]).map_or(word, |(_, name)| name);
            letters.extend(["C", "R"].contains(&word).then(|| word.to_ascii_lowercase()));
            words.extend(
                std::iter::once(word).chain(parts(word).filter(|part| part.len() > 1)).map(str::to_ascii_lowercase),
            );
        }
        for run in query
            .split(|c| !is_unspaced(c))
            .map(|run| run.chars().collect::<Vec<_>>())
            .filter(|run| !run.is_empty())
        {
            words.extend(run.windows(run.len().min(2)).map(String::from_iter));
        }
        let is_noise = |word: &String| {
            STOP_WORDS.split(' ').any(|stop| stop == word)
                || (word.len() == 1 && !word.starts_with(char::is_numeric) && !letters.contains(word))
        };
        if !words.iter().all(is_noise) {
            words.retain(|word| !is_noise(word));
        }
        let mut stems: Vec<String> = Vec::new();
        for stem in words.iter().map(|word| stem(word)) {
            if stems.len() < MAX_TERMS && !stems.contains(&stem) {
                stems.push(stem);
            }
        }
        let symbols = SYMBOL_NAMES.iter().filter(|(_, word)| stems.iter().any(|stem| stem == word));
        let starts = stems.iter().map(|stem| start_of(stem)).chain(symbols.map(|(name, _)| *name));
        let mut builder = AhoCorasick::builder();
        builder
            .ascii_case_insensitive(true)
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::DFA))
            .prefilter(false);
        Terms { starts: builder.build(starts).ok().filter(|_| !stems.is_empty()), stems }
    }

    pub fn len(&self) -> usize {
        self.stems.len()
    }

    pub fn counter(&self) -> Counter<'_> {
        Counter { terms: self, known: HashMap::new() }
    }
}

pub struct Counter<'a> {
    terms: &'a Terms,
    /// For each word met so far, the terms that it counts for.
    known: HashMap<String, Vec<(usize, f32)>>,
}

impl Counter<'_> {
    /// Adds `weight` to `counts` for each occurrence of each term.
    pub fn count(&mut self, text: &str, weight: f32, counts: &mut [f32]) {
        let Some(starts) = &self.terms.starts else { return };
        let text = fold(text);
        let mut at = 0;
        while let Some(found) = starts.find(Input::new(&*text).range(at..)) {
            let start = found.start();
            let rest = &text[found.start()..];
            let Some(first) = rest.chars().next() else { break };
            at = start + first.len_utf8();
            if is_unspaced(first) {
                counts[found.pattern().as_usize()] += weight;
                continue;
            }
            let starts_word = !text[..start].ends_with(is_word_char);
            if starts_word && let Some((name, word)) = symbol_name(rest) {
                at = start + name.len();
                self.credit(word, weight, counts);
            } else if is_arabic(first) {
                // Its words take prefixes, such as the article.
                let before = text[..start].trim_end_matches(is_word_char).len();
                at = text.len() - rest.trim_start_matches(is_word_char).len().min(text.len() - at);
                self.credit(&text[before..at], weight, counts);
            } else if starts_word || splits_at(text.as_bytes(), start) {
                let word = &rest[..rest
                    .char_indices()
                    .take(64)
                    .find(|(_, c)| !is_word_char(*c))
                    .map_or(rest.floor_char_boundary(64), |(end, _)| end)];
                let part = parts(word).next().unwrap_or(word);
                at = at.max(start + part.len());
                self.credit(part, weight, counts);
                if starts_word && part.len() < word.len() {
                    self.credit(word, weight, counts);
                }
            }
        }
    }

    fn credit(&mut self, word: &str, weight: f32, counts: &mut [f32]) {
        let mut add =
            |matches: &[(usize, f32)]| matches.iter().for_each(|(term, share)| counts[*term] += weight * share);
        if let Some(matches) = self.known.get(word) {
            return add(matches);
        }
        let stem = stem(&word.to_ascii_lowercase());
        let share = |term: &String| match *term == stem {
            true => Some(1.0),
            false => (term.len() >= 4 && stem.starts_with(term.as_str()) && !stem.ends_with(char::is_numeric))
                .then_some(PREFIX_WEIGHT),
        };
        let matches =
            self.terms.stems.iter().enumerate().filter_map(|(index, term)| Some((index, share(term)?))).collect();
        add(self.known.entry(word.to_owned()).or_insert(matches));
    }
}
