//! Boxes that only a person can tick: a test by hand, or a sign-off.

const CHECKS: &str = "verification verify test tests testing check checks review qa confirm validation validate";
const PEOPLE: &str = "user users owner human stakeholder stakeholders maintainer customer";
const CONSENTS: &str = "signoff approval";
/// After one of these a name such as "manual test" has ended. After any other word it is part of a feature's name.
const JOINTS: &str = "of for on in with by that from before after phase";

/// By how it starts, so "Automate the manual tests" and "Write the user manual" are an agent's.
pub fn asks_for_a_person(title: &str) -> bool {
    const SIGNS: [&str; 7] = ["anual", "ANUAL", "by hand", "ign", "pproval", "erification", "cceptance"];
    if !SIGNS.iter().any(|sign| title.contains(sign)) {
        return false;
    }
    let text = title.to_lowercase().replace("sign-off", "signoff").replace("sign off", "signoff");
    let text = text
        .replace("'s ", " ")
        .replace("’s ", " ")
        .replace([':', '(', '\'', '"', '.', '&'], " . ")
        .replace(" - ", " . ");
    let is_label = |word: &&str| {
        is_in("task conductor . final a the", word)
            || word.contains(|c: char| c.is_ascii_digit())
            || !word.contains(char::is_alphabetic)
    };
    let words = text.split_whitespace().map(|word| word.trim_matches(['*', '_', ',']));
    let words: Vec<&str> = words.skip_while(is_label).filter(|word| !is_in("the a code smoke", word)).collect();
    let is_end = |rest: &[&str]| rest.first().is_none_or(|word| *word == "." || is_in(JOINTS, word));
    match words[..] {
        ["user", "manual", check, ..] => is_in("verification testing", check),
        ["manual", check, ref rest @ ..] => is_in(CHECKS, check) && is_end(rest),
        ["manually", check, ..] | [check, "manually", ..] => is_in(CHECKS, check),
        [check, .., "manually"] | [check, .., "by", "hand"] => is_in(CHECKS, check),
        ["phase", "verification", ".", "checkpoint", ..] => true,
        ["signoff", ref rest @ ..] => is_end(rest),
        ["get" | "obtain" | "await", ref rest @ ..] | ["wait" | "ask", "for", ref rest @ ..] => match *rest {
            [who, what, ref rest @ ..] if is_in(PEOPLE, who) => {
                is_in(CONSENTS, what)
                    && (what == "signoff" || rest.first().is_none_or(|word| is_in(". of for on", word)))
            }
            ["signoff", ..] => true,
            ["approval", "from", ..] => true,
            _ => false,
        },
        [who, what, ref rest @ ..] if is_in(PEOPLE, who) => {
            (what == "signoff" && is_end(rest)) || (is_in("approval acceptance", what) && rest.is_empty())
        }
        _ => false,
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use super::asks_for_a_person;

    #[test]
    fn a_box_is_a_persons_by_how_it_starts() {
        for title in [
            "Task: Conductor - User Manual Verification 'Phase 1' (Protocol in workflow.md)",
            "Task: Phase Verification & Checkpoint (Refer to workflow.md)",
            "Manual Verification:",
            "3.2 Manually verify the export in a browser",
            "P9.2: Test manually on a large file",
            "Manual code review. take notes.",
            "**Manual QA** on a phone",
            "Check the layout by hand",
            "Get the user's sign-off",
            "User sign-off on the design",
            "Sign-off from legal",
        ] {
            assert!(asks_for_a_person(title), "{title}");
        }
        for title in [
            "Write the user manual",
            "User manual for the flags",
            "Automate the manual verification",
            "Manual test runner should print its seed",
            "Add a --signoff flag",
            "Sign-off trailers are missing",
            "User verification email",
            "User approval flow",
            "Ask for user approval before deleting files",
            "Design the page",
        ] {
            assert!(!asks_for_a_person(title), "{title}");
        }
    }
}
