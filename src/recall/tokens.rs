//! An estimate of tokens that errs on the high side. A real tokenizer takes a second to load.

/// Costs are in quarters of a token.
const TOKEN: usize = 4;

/// Estimates add up: the parts of a text, cut at line ends, never cost less than the whole.
pub fn estimate(text: &str) -> usize {
    let mut quarters = 0;
    // Letters or digits in the token being built, and consonants in a row.
    let mut run = 0;
    let mut consonants = 0;
    let mut previous = '\n';
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let room = match c {
            'a'..='z' if previous.is_ascii_lowercase() || (previous.is_ascii_uppercase() && run == 1) => 3,
            'A'..='Z' if previous.is_ascii_uppercase() => 2,
            '0'..='9' if previous.is_ascii_digit() => 2,
            ' ' if previous == ' ' => 4,
            _ => 0,
        };
        consonants = if c.is_ascii_alphabetic() && !matches!(c, 'a' | 'e' | 'i' | 'o' | 'u' | 'y') {
            consonants + 1
        } else {
            0
        };
        // A long cluster of consonants is no word, and splits badly.
        let joins = run < room && consonants < 4;
        run = if joins { run + 1 } else { 1 };
        quarters += match c {
            _ if joins => 0,
            ' ' if chars.peek().is_some_and(char::is_ascii_alphabetic) => 0,
            '\0'..='\u{7f}' => TOKEN,
            '\u{400}'..='\u{45f}' => TOKEN,
            '\u{80}'..='\u{17f}' | '\u{370}'..='\u{3ff}' | '\u{2010}'..='\u{2027}' | '\u{3000}'..='\u{30ff}' => {
                TOKEN * 3 / 2
            }
            '\u{4e00}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => TOKEN * 9 / 4,
            _ => TOKEN * c.len_utf8(),
        };
        previous = c;
    }
    quarters.div_ceil(TOKEN)
}

/// The start of `text` that is within `tokens`, with `…` where it was cut. It ends at a line where it can.
pub fn start_within(text: &str, tokens: usize) -> String {
    let mut end = text.floor_char_boundary(tokens.saturating_mul(8));
    while estimate(&text[..end]) > tokens {
        end = text.floor_char_boundary(end * 9 / 10);
    }
    if end == text.len() {
        return text.to_owned();
    }
    end = text[..end].rfind('\n').filter(|line_end| *line_end > end / 2).unwrap_or(end);
    // An open code block would swallow what follows.
    let end = crate::document::lines::unclosed(&text[..end]).map_or(end, |hidden| hidden.start);
    format!("{} …", text[..end].trim_end())
}
