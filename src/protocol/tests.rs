use super::{Item, MAX_TAG_BYTES, Scanner, Signal};

fn scan(text: &str) -> Vec<Item> {
    let mut scanner = Scanner::new(None);
    scanner.feed(text.as_bytes());
    scanner.end_message();
    scanner.take_findings().into_iter().map(|finding| finding.item).collect()
}

fn bodies(text: &str) -> Vec<String> {
    let name = |item| match item {
        Item::Tag(tag) => tag.body,
        Item::Problem(_) => "problem".into(),
        other => format!("{other:?}"),
    };
    scan(text).into_iter().map(name).collect()
}

#[test]
fn a_signal_is_a_line_of_its_own() {
    for line in [
        "SYSTEM_CONVERGED",
        "  **SYSTEM_CONVERGED**.",
        "`SYSTEM_CONVERGED`\r",
        "\x1b[32mSYSTEM_CONVERGED!\x1b[0m",
        "50%\rSYSTEM_CONVERGED",
    ] {
        assert_eq!(scan(&format!("done\n{line}\n")), [Item::Signal(Signal::Converged)], "{line:?}");
    }
    let mentions = [
        "A library is missing, so no SYSTEM_CONVERGED from me yet.",
        "- SYSTEM_CONVERGED",
        "* SYSTEM_CONVERGED",
        "> SYSTEM_CONVERGED",
        "\"SYSTEM_CONVERGED\"",
        "SYSTEM_CONVERGED?",
        "SYSTEM_CONVERGED is what I will say",
        "```\nSYSTEM_CONVERGED\n```",
        "~~~text\nSYSTEM_BLOCKED\n~~~",
    ];
    for text in mentions {
        assert_eq!(scan(text), [], "{text:?}");
    }
}

#[test]
fn a_block_takes_its_reason_from_its_line_or_the_paragraph_before() {
    let reason = |text: &str| match scan(text).pop() {
        Some(Item::Signal(Signal::Blocked(reason))) => reason,
        other => panic!("{other:?}"),
    };
    assert_eq!(reason("**SYSTEM_BLOCKED:** no `key`"), "no `key`");
    assert_eq!(reason("**SYSTEM_BLOCKED: no key**"), "no key");
    assert_eq!(
        reason(
            "Earlier.\n\nI need\r\na key.\n\n<context-update type='learning'>x</context-update>\nSYSTEM_BLOCKED"
        ),
        "I need a key."
    );
    assert_eq!(reason("Old news.\n=== Iteration 2 ===\nSYSTEM_BLOCKED"), "");
}

#[test]
fn tags_take_either_quote_entities_and_angle_brackets() {
    let text = "<context-update\n  TYPE='learning' lesson=\"a > b, \"always\" &amp; &#x41;\"\n>Vec<u8> &lt; &bogus;</context-update>";
    let [Item::Tag(tag)] = &scan(text)[..] else { panic!() };
    assert_eq!((tag.attribute("type"), tag.attribute("lesson")), (Some("learning"), Some("a > b, \"always\" & A")));
    assert_eq!(tag.body, "Vec<u8> < &bogus;");
    assert_eq!(scan(&tag.render()), [Item::Tag(tag.clone())]);
}

#[test]
fn code_and_mentions_are_not_acted_on() {
    let tag = "<context-update type=\"task\">A</context-update>";
    assert_eq!(bodies(&format!("`{tag}` and\n```\n{tag}\n```\n{tag}")), ["problem", "problem", "A"]);
    assert_eq!(bodies(&format!("A stray ` then {tag}")), ["A"]);
    assert_eq!(
        bodies(&format!("I use <context-update> tags.\n{tag}\nSYSTEM_CONVERGED")),
        ["A", "Signal(Converged)"]
    );
}

#[test]
fn what_is_left_open_ends_at_the_next_iteration_tag_or_limit() {
    let tag = "<context-update type=\"task\">A</context-update>";
    assert_eq!(bodies(&format!("```\n=== Iteration 2 ===\n{tag}")), ["Marker(Iteration)", "A"]);
    assert_eq!(
        bodies(&format!("<context-update type=\"task\">x\n=== Iteration 2 ===\n{tag}")),
        ["problem", "Marker(Iteration)", "A"]
    );
    assert_eq!(bodies(&format!("<context-update type=\"task\">x\n{tag}")), ["problem", "A"]);
    let filler = "x".repeat(MAX_TAG_BYTES);
    assert_eq!(bodies(&format!("<context-update type=\"task\">{filler}</context-update>{tag}")), ["problem", "A"]);
    assert_eq!(bodies(&format!("```\n{filler}\n{tag}")), ["A"]);
}

#[test]
fn a_tag_is_found_wherever_it_falls_in_an_overlong_line() {
    for padding in (256 << 10) - 330..(256 << 10) + 3 {
        let text =
            format!("{}<context-update type=\"task\">A</context-update> SYSTEM_CONVERGED", "x".repeat(padding));
        assert_eq!(bodies(&text), ["A"], "{padding}");
    }
}
