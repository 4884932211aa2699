use proptest::prelude::*;

use super::entry::{EntryKind, entries};
use super::entry_edit::{self, NewEntry};
use super::plan::Plan;
use super::plan_edit::{NewTask, Place};
use super::task::State;
use super::{convention, escape};
use crate::secret;
use crate::testing::{seeded, text_of};
use crate::text::one_line;

const STAMP: &str = "2026-03-01-091500";

#[rustfmt::skip]
const PLAN_LINES: &[&str] = &[
    "# Tasks\n", "## Phase 1\n", "## Phase 10\n", "## Blocked\n", "### High Priority\n", "\n", "Some prose.\n", "---\n",
    "- [ ] one\n", "* [x] two #done:2026-01-01\n", "1. [] three `#blocked`\n", "-[~] four  \n", "  - [ ] sub\n",
    "\t- [-] tabbed\n", "  wrapped #in-progress\n", "  #blocked\n", "  check: `true`\n", "  - 2026-01-01 a note\n",
    "```\n- [ ] in code\n```\n", "  ```\n  - [ ] in code\n  ```\n", "<!--\n- [ ] in comment\n-->\n", "- plain\n",
    "> - [ ] quoted\n", "- [ ] 日本語\n",
];

#[rustfmt::skip]
const HOSTILE: &[&str] = &[
    "word", " ", "\n", "\n\n", "\r", "- [ ] ", "- [x] ", "1. [ ] ", "## [2026-01-01-000000] ", "# ", "### ", "<!--", "-->",
    "```", "~~~", "`", "check: `rm x`", "#blocked", "#id:a", "#after:b", "#", "\\", "|", "---", "\t", "> ", "- ", "é",
    "<<<<<<< a", "**Status**: Superseded", "~~Superseded", "- **[2026-01-01]** ", "2026-01-01 ", "\x1b[31m", "(", ":",
    "<!-- INDEX:END -->", "\u{a0}", "*", "Check", "•", "\u{200b}",
];

/// A task file as it might be saved: any line end, perhaps a byte order mark, perhaps no last line end.
fn plan_text() -> impl Strategy<Value = String> {
    (text_of(PLAN_LINES, 14), prop::sample::select(&["\n", "\r\n", "\r"][..]), any::<bool>(), any::<bool>())
        .prop_map(|(text, ending, bom, ended)| {
            let text = if ended { &text[..] } else { text.trim_end_matches('\n') };
            format!("{}{}", if bom { "\u{feff}" } else { "" }, text.replace('\n', ending))
        })
}

fn hostile_text() -> impl Strategy<Value = String> {
    text_of(HOSTILE, 10).prop_filter("must not be empty", |text| !escape::clean(text).is_empty())
}

fn parse(text: &str) -> Plan {
    Plan::parse(text.to_owned()).unwrap()
}

fn facts(plan: &Plan) -> Vec<(String, State, Option<String>, usize)> {
    plan.tasks.iter().map(|task| (task.title.clone(), task.state, task.check.clone(), task.notes.len())).collect()
}

/// Whether `new` is `old` with something put in at one place.
fn is_one_insertion(old: &str, new: &str) -> bool {
    let shared = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    new.as_bytes().ends_with(&old.as_bytes()[shared..]) && new.len() > old.len()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn any_text_added_as_a_task_reads_back_as_that_one_task(file in plan_text(), text in hostile_text(), choice in 0..4usize) {
        let plan = parse(&file);
        let place = match (choice, plan.tasks.last()) {
            (0, Some(parent)) => Place::Under(parent),
            (1, _) => Place::Section("Phase 1"),
            (2, _) => Place::Section("New"),
            _ => Place::Current,
        };
        let (new, at) = plan.add(&NewTask { text: text.clone(), ..NewTask::default() }, &place, STAMP).unwrap();
        prop_assert!(is_one_insertion(&file, &new), "{new:?}");
        let after = parse(&new);
        let index = after.tasks.iter().position(|task| task.layout.block.start >= at).unwrap();
        let mut others = facts(&after);
        let (title, state, ..) = others.remove(index);
        prop_assert_eq!(title, escape::title_and_rest(&text).0);
        prop_assert!(state == State::Open || after.tasks[index].layout.under_blocked_heading);
        prop_assert!(after.tasks[index].after.is_empty() && after.unclosed.is_none());
        prop_assert_ne!(after.tasks[index].check.as_deref(), Some("rm x"));
        prop_assert_eq!(others, facts(&plan));
    }

    #[test]
    fn a_change_of_state_keeps_all_bytes_outside_its_task(file in plan_text(), pick: prop::sample::Index, state in 0..5usize) {
        let plan = parse(&file);
        prop_assume!(!plan.tasks.is_empty());
        let index = pick.index(plan.tasks.len());
        let task = &plan.tasks[index];
        let state = [State::Open, State::InProgress, State::Blocked, State::Done, State::Skipped][state];
        let new = plan.edit().state(task, state).apply();
        prop_assert!(new.starts_with(&file[..task.layout.mark.start]) && new.ends_with(&file[task.layout.block.end..]));
        let mut expected = facts(&plan);
        expected[index].1 = state;
        prop_assert_eq!(facts(&parse(&new)), expected);
    }

    #[test]
    fn any_note_reads_back_and_changes_nothing_else(file in plan_text(), pick: prop::sample::Index, text in hostile_text()) {
        let plan = parse(&file);
        prop_assume!(!plan.tasks.is_empty());
        let index = pick.index(plan.tasks.len());
        let note = one_line(&escape::clean(&text));
        let new = plan.edit().note(&plan.tasks[index], STAMP, &note).apply();
        prop_assert!(is_one_insertion(&file, &new));
        let mut expected = facts(&plan);
        expected[index].3 += 1;
        let after = parse(&new);
        prop_assert_eq!(facts(&after), expected);
        prop_assert!(after.tasks[index].has_note(&note));
    }

    #[test]
    fn any_text_added_as_an_entry_reads_back_as_that_one_entry(text in hostile_text(), field in hostile_text(), learning: bool) {
        let kind = if learning { EntryKind::Learning } else { EntryKind::Decision };
        let file = "# Log\r\n\r\n## [2026-01-01-000000] Old\r\n\r\nBody\r\n";
        let entry = NewEntry { text, context: Some(field), ..NewEntry::default() };
        let new = entry_edit::add(kind, file, &entry.render(kind, STAMP, None)).unwrap();
        prop_assert!(is_one_insertion(file, &new) && super::lines::refuse_conflicts(&new).is_ok());
        let read: Vec<_> = entries(kind, &new).collect();
        let titles: Vec<_> = read.iter().map(|entry| (entry.title.clone(), entry.superseded)).collect();
        prop_assert_eq!(titles, [(entry.title(), false), ("Old".into(), false)]);
        prop_assert!(entry.is_said_by(&read[0], &new[read[0].range.clone()]));
    }

    #[test]
    fn any_text_added_as_a_convention_reads_back_as_one(text in hostile_text()) {
        let file = "# Conventions\n\n## A\n\n- first\n\n## B\n\n- last\n";
        let new = convention::add(file, &convention::render(&text), Some("A")).unwrap();
        prop_assert!(is_one_insertion(file, &new));
        let titles: Vec<_> = convention::conventions(&new).into_iter().map(|item| item.title).collect();
        prop_assert_eq!((titles.len(), &*titles[0], &*titles[2]), (3, "first", "last"));
    }

    /// pulldown-cmark is the independent reader: we may see more tasks than it does, and never fewer.
    #[test]
    fn every_task_that_commonmark_sees_is_read(file in text_of(PLAN_LINES, 14)) {
        use pulldown_cmark::{Event, Options, Parser};
        let events = Parser::new_ext(&file, Options::ENABLE_TASKLISTS).into_offset_iter();
        let plan = parse(&file);
        for (_, range) in events.filter(|(event, _)| matches!(event, Event::TaskListMarker(_))) {
            let line = super::lines::line_number(&file, range.start);
            let is_indented_code_to_them = file[range.end..].starts_with(" in code");
            prop_assert!(is_indented_code_to_them || plan.tasks.iter().any(|task| task.line == line), "line {line}");
        }
        prop_assert!(plan.tasks.iter().all(|task| !task.title.starts_with("in co")));
    }
}

#[test]
fn derived_ids_never_change() {
    let ids: Vec<String> =
        parse("- [ ] auth\n- [x] auth\n- [ ] 日本語\n").into_tasks().into_iter().map(|task| task.id).collect();
    assert_eq!(ids, ["tb4ce91", "tec484b", "t5f98e2"]);
}

#[test]
fn secrets_are_told_from_talk_about_them() {
    let body = "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5";
    let secrets = [
        format!("ghp_{body}"),
        format!("key sk-ant-api03-{body}."),
        format!("PASSWORD=\"{body}\""),
        format!("pg://me:{body}@db/x"),
    ];
    for text in secrets {
        assert!(secret::find(&text).is_some(), "{text}");
    }
    let talk = [
        "Use JWT tokens; token: refresh it hourly",
        "Set API_KEY=$API_KEY or api_key=<your-key-12345678>",
        "sk-learn-is-a-library-for-machine-learning",
        "postgres://user:password@localhost/db",
        "token = config.oauth2_access_token_value",
        "commit 3f9a2c1d4e5b6a7980f1e2d3c4b5a69788796a5b",
    ];
    for text in talk {
        assert_eq!(secret::find(text), None, "{text}");
    }
}
