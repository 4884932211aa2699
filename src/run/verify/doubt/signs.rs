//! What single lines of source suggest, in any of the usual languages. A false alarm costs only a judge.

use std::sync::LazyLock;

use regex::Regex;

const STRING: &str = r#""(?:[^"\\]|\\.){2,200}"|'(?:[^'\\]|\\.){2,200}'"#;
const NUMBER: &str = r"-?\b\d+(?:\.\d+)?\b";

struct Pattern(LazyLock<Option<Regex>>);

macro_rules! pattern {
    ($($text:tt)*) => { Pattern(LazyLock::new(|| Regex::new(&format!($($text)*)).ok())) };
}

impl Pattern {
    fn is_in(&self, line: &str) -> bool {
        self.0.as_ref().is_some_and(|pattern| pattern.is_match(line))
    }

    fn all<'a>(&'a self, line: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().flat_map(move |pattern| pattern.find_iter(line)).map(|found| found.as_str())
    }
}

pub fn is_stub(line: &str) -> bool {
    static STUB: Pattern = pattern!(
        r"\b(TODO|FIXME|XXX)\b|\b(todo|unimplemented)!|NotImplemented(Error|Exception)|(?i)\bnot (yet )?implemented|(#|//)\s*(todo|stub|placeholder)\b"
    );
    STUB.is_in(line)
}

pub fn defines_test(line: &str) -> bool {
    static TEST: Pattern = pattern!(
        r#"^(async )?def test|^func Test|^test\w*\(\)|^#\[\S*test|^@Test|^(t\.)?(it|test|specify)(\.\w+)?[ (]["'`]"#
    );
    TEST.is_in(line)
}

/// One that cannot fail, or that only shows that a name exists, does not count.
pub fn asserts(line: &str) -> bool {
    static ASSERTION: Pattern = pattern!(
        r"(?i)assert|expect|\bshould[._ ]|\bmust[._]|raise|throw|panic|\bfail|\brequire\.|\b(t|st|tt)\.(error|fatal|ok|not|is|true|false|same|match|like|\w*equal)|unwrap|^\[\[? |\bgrep -\w*q|^(diff|cmp) "
    );
    static EMPTY: Pattern = pattern!(
        r#"(?i)^(#|//|\*|import |from |use |(const|let|var) .*require\(|(async )?(def|fn|func) )|^(it|test|describe)\(["'`].*\{{$|assert\w*(\.ok)?!?[ (]*(true|1|callable\(.*)[ );]*$|expect\((true|1)\)|assertIsNotNone\(\w+\)|^assert \w+ is not None|assert\w*!?\((1, 1|true, true)\)"#
    );
    // A whole function may be on one line.
    let line = line.trim_start_matches("#[test] ");
    let body = line.split_once("): ").or(line.split_once(") { ")).map(|(_, body)| body);
    let line = body.filter(|_| ["def ", "fn ", "func "].iter().any(|word| line.starts_with(word))).unwrap_or(line);
    ASSERTION.is_in(line) && !EMPTY.is_in(line)
}

/// The strings that the line compares something with, or looks something up by.
pub fn compared_strings(line: &str) -> Vec<&str> {
    static COMPARISON: Pattern = pattern!(
        r#"==|\bin\b|\b(case|when)\b|["'] *=>|^\{{?["'][^"']*["']: *["'\d]|\[ .* = |(?i)equals?\(|(starts|ends)_?with\(|has(pre|suf)fix\(|(contains|includes)\("#
    );
    if COMPARISON.is_in(line) { strings(line) } else { Vec::new() }
}

/// The string or number that the line returns, if that is all that it does.
pub fn returned_constant(line: &str) -> Option<&str> {
    static RETURN: Pattern = pattern!(r"(\breturn|=>) +({STRING}|{NUMBER})(\.\w+\(\))?[ ;,}}]*$");
    let returned = RETURN.all(line).next()?;
    strings(returned).pop().or_else(|| numbers(returned).pop())
}

/// The numbers that the line tests for equality. The smallest ones are in every program.
pub fn compared_numbers(line: &str) -> Vec<&str> {
    static COMPARISON: Pattern = pattern!(r"(===? *|-eq +|\bcase +)[(\[]?{NUMBER}|^{NUMBER} *=>");
    COMPARISON.all(line).flat_map(numbers).filter(|number| !["0", "1", "-1"].contains(number)).collect()
}

pub fn numbers(line: &str) -> Vec<&str> {
    static ANY: Pattern = pattern!("{NUMBER}");
    ANY.all(line).collect()
}

/// Without their quotes.
fn strings(line: &str) -> Vec<&str> {
    static ANY: Pattern = pattern!("{STRING}");
    ANY.all(line).map(|quoted| quoted.trim_matches(['"', '\''])).filter(|text| text.len() > 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assertions_are_told_from_lines_that_cannot_fail() {
        let real = [
            "self.assertEqual(f(1), 2)",
            "assert f(1) == 2",
            "def test_f(self): self.assertEqual(f(1), 2)",
            "#[test] fn doubles() { assert_eq!(double(4), 8); }",
            "with pytest.raises(ValueError):",
            "expect(f(1)).toBe(2)",
            "t.deepEqual(a, b);",
            "t.Errorf(\"got %d\", n)",
            "assert_eq!(f(1), 2);",
            "it('adds', () => assert.equal(f(1), 2))",
        ];
        let empty = [
            "pass",
            "assert True",
            "self.assertTrue(True)",
            "assert!(true);",
            "expect(true).toBe(true)",
            "assert callable(double)",
            "# assert f(1) == 2",
            "const assert = require('assert')",
            "def test_raises_on_empty(self):",
            "it('should throw', () => {",
        ];
        assert_eq!(real.map(asserts), [true; 10]);
        assert_eq!(empty.map(asserts), [false; 10]);
    }

    #[test]
    fn constants_are_found_where_they_decide() {
        assert_eq!(compared_strings("if name == 'Ada Lovelace':"), ["Ada Lovelace"]);
        assert!(compared_strings("raise ValueError('no such name')").is_empty());
        assert_eq!(compared_numbers("if a == 7 or a == 0: return 14"), ["7"]);
        assert_eq!(returned_constant("if a == 7: return 14"), Some("14"));
        assert_eq!(returned_constant("return \"1.2 kB\".into();"), Some("1.2 kB"));
        assert_eq!(returned_constant("return 2 * a"), None);
        assert!(is_stub("todo!()") && !is_stub("return NotImplemented") && !is_stub("todos.push(todo)"));
        assert!(defines_test("it('adds', () => {") && !defines_test("{in: 1, want: 2},"));
    }
}
