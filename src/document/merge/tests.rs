use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{Contents, merge};
use crate::document::entry::{EntryKind, entries};
use crate::document::entry_edit::{self, NewEntry};
use crate::document::plan::Plan;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::task::State;
use crate::testing::seeded;

const TASKS: &str =
    "# Tasks\n\n## One\n\n- [ ] alpha\n  - [ ] beta\n- [ ] gamma\n  wrapped\n\nProse.\n\n## Two\n\n- [ ] delta\n";
const DECISIONS: &str = "# D\n\n<!-- INDEX:START -->\n| Date | Decision |\n|--|--|\n| 2026-01-01 | Old |\n<!-- INDEX:END -->\n\n## [2026-01-01-000000] Old\n\nBody\n";

/// One side's edits. Each adds words that no other edit does.
fn edited(side: &str, edits: &[(u8, prop::sample::Index)]) -> Plan {
    edits.iter().enumerate().fold(Plan::parse(TASKS.into()).unwrap(), |plan, (number, (what, pick))| {
        let task = &plan.tasks[pick.index(plan.tasks.len())];
        let words = format!("{side}{number}");
        let add = |place| {
            plan.add(&NewTask { text: words.clone(), ..NewTask::default() }, &place, "2026-01-01").unwrap().0
        };
        let text = match what {
            0 => add(Place::Under(task)),
            1 => add(Place::Section(["One", "Two", "New"][pick.index(3)])),
            2 => plan.edit().note(task, "2026-01-01", &words).apply(),
            3 if task.state != State::Done => plan.edit().state(task, State::Blocked).apply(),
            4 => format!("{}\nA remark, {words}.\n", plan.text),
            _ => plan.edit().state(task, State::Done).apply(),
        };
        Plan::parse(text).unwrap()
    })
}

/// A task in a model of a plan. `identity` is in no text, but for the `#area` tag by which the test finds it again.
#[derive(Debug, Clone)]
struct Item {
    identity: String,
    title: &'static str,
    has_id: bool,
    section: usize,
    mark: &'static str,
    notes: Vec<String>,
}

/// Few titles, so that twins and near twins are common.
const TITLES: [&str; 4] = ["Write tests", "Write docs", "Fix login", "Billing"];
type Edit = (u8, prop::sample::Index, usize, bool);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec((0..8u8, any::<prop::sample::Index>(), 0..12usize, any::<bool>()), 0..5)
}

fn edit_items(side: &str, base: &[Item], edits: &[Edit]) -> Vec<Item> {
    let mut items = base.to_vec();
    for (number, (what, pick, choice, has_id)) in edits.iter().enumerate() {
        let title = TITLES[choice % 4];
        let section = choice % 3;
        let word = format!("{side}{number}");
        // Nothing could tell a task from one without an id that had its title and its place, so none is made.
        let is_distinct = |items: &[Item], title, section| {
            base.iter().chain(items).all(|item| (item.title, item.section) != (title, section))
        };
        let at = pick.index(items.len().max(1));
        match what {
            0 | 1 if *has_id || is_distinct(&items, title, section) => items.insert(
                at,
                Item { identity: word, title, has_id: *has_id, section, mark: "[ ]", notes: Vec::new() },
            ),
            _ if items.is_empty() => {}
            2 => drop(items.remove(at)),
            3 if items[at].has_id || is_distinct(&items, items[at].title, section) => items[at].section = section,
            4 if items[at].has_id || is_distinct(&items, title, items[at].section) => items[at].title = title,
            5 => items[at].mark = "[x]",
            6 => items[at].notes.push(word),
            7 if items[at].mark == "[ ]" => items[at].mark = "[ ] #blocked",
            _ => {}
        }
    }
    items
}

fn render(items: &[Item]) -> String {
    let line = |item: &Item| {
        let (mark, tag) = item.mark.split_at(3);
        let id = if item.has_id { format!(" #id:{}", item.identity) } else { String::new() };
        let notes: String = item.notes.iter().map(|note| format!("  - 2026-01-01 {note}\n")).collect();
        format!("- {mark} {} #area:{}{id}{tag}\n{notes}", item.title, item.identity)
    };
    let section = |section| items.iter().filter(|item| item.section == section).map(line).collect::<String>();
    (0..3).map(|number| format!("## Part {number}\n\n{}\n", section(number))).collect()
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_tick_block_or_note_stays_with_its_task_or_the_merge_conflicts(
        start in prop::collection::vec((0..2u8, any::<prop::sample::Index>(), 0..12usize, any::<bool>()), 1..6),
        our_edits in edits(),
        their_edits in edits(),
    ) {
        let base = edit_items("base", &[], &start);
        let sides = [edit_items("ours", &base, &our_edits), edit_items("theirs", &base, &their_edits)];
        let merged = merge(Contents::Tasks, &render(&base), &render(&sides[0]), &render(&sides[1]));
        if !merged.is_clean {
            let only_adds_and_marks = our_edits.iter().chain(&their_edits).all(|edit| ![2, 3, 4].contains(&edit.0));
            let is_same_addition = sides[0].iter().any(|ours| sides[1].iter().any(|theirs| {
                ours.identity != theirs.identity && (ours.title, ours.section) == (theirs.title, theirs.section)
            }));
            prop_assert!(!only_adds_and_marks || is_same_addition, "a needless conflict:\n{}", merged.text);
            return Ok(());
        }
        let plan = Plan::parse(merged.text).unwrap();
        // A task that was both reworded and moved may come out twice, once under each wording.
        let mut found = BTreeSet::new();
        for task in plan.tasks.iter() {
            let state = [State::Done, State::Blocked].contains(&task.state).then(|| task.state.name());
            let facts = state.into_iter().chain(task.notes.iter().map(|note| &*note.text));
            found.extend(facts.map(|fact| (plan.tag(task, "area").unwrap(), fact)));
        }
        let mut written = BTreeSet::new();
        for item in sides.iter().flatten() {
            let state = [("[x]", "done"), ("[ ] #blocked", "blocked")].into_iter().find(|(mark, _)| *mark == item.mark);
            let facts = state.map(|(_, name)| name).into_iter().chain(item.notes.iter().map(String::as_str));
            written.extend(facts.map(|fact| (&*item.identity, fact)));
        }
        prop_assert!(found.is_subset(&written), "{found:?} in\n{}", plan.text);
        let is_outdone = |(identity, fact): &(&str, &str)| *fact == "blocked" && found.contains(&(*identity, "done"));
        prop_assert!(written.difference(&found).all(is_outdone), "{written:?} in\n{}", plan.text);
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn merging_tasks_drops_nothing_from_either_side(
        our_edits in prop::collection::vec((0..6u8, any::<prop::sample::Index>()), 0..7),
        their_edits in prop::collection::vec((0..6u8, any::<prop::sample::Index>()), 0..7),
    ) {
        let sides = [edited("ours", &our_edits), edited("theirs", &their_edits)];
        let merged = merge(Contents::Tasks, TASKS, &sides[0].text, &sides[1].text);
        prop_assert!(merged.is_clean, "{}", merged.text);
        let plan = Plan::parse(merged.text).unwrap();
        for (side, task) in sides.iter().flat_map(|side| side.tasks.iter().map(move |task| (side, task))) {
            let found: Vec<_> = plan.tasks.iter().filter(|other| other.title == task.title).collect();
            prop_assert_eq!(found.len(), 1, "{}", &plan.text);
            let is_done_anywhere = sides.iter().any(|side| side.get(&task.id).is_some_and(|task| task.state == State::Done));
            prop_assert_eq!(found[0].state == State::Done, is_done_anywhere);
            prop_assert!(task.notes.iter().all(|note| found[0].has_note(&note.text)), "{}", plan.text);
            let place = |plan: &Plan, task| (plan.section(task).to_owned(), plan.ancestors(task).next().map(|parent| parent.title.clone()));
            prop_assert_eq!(place(&plan, found[0]), place(side, task), "{}", &plan.text);
        }
        let remarks = sides.iter().flat_map(|side| side.text.lines()).filter(|line| line.starts_with("A remark"));
        prop_assert!(remarks.into_iter().all(|line| plan.text.contains(line)));
    }

    #[test]
    fn merging_entries_drops_nothing_and_keeps_the_index(days in prop::collection::vec((any::<bool>(), 10..28u8), 0..8)) {
        let kind = EntryKind::Decision;
        let mut days = days;
        days.sort_by_key(|(_, day)| *day);
        let side = |wanted: bool| days.iter().enumerate().filter(|(_, (side, _))| *side == wanted).fold(DECISIONS.to_owned(), |text, (number, (_, day))| {
            let entry = NewEntry { text: format!("Entry {number}"), context: Some("The same".into()), ..NewEntry::default() };
            entry_edit::add(kind, &text, &entry.render(kind, &format!("2026-02-{day}-000000"), None)).unwrap()
        });
        let merged = merge(Contents::Entries(kind), DECISIONS, &side(true), &side(false));
        let read: Vec<_> = entries(kind, &merged.text).collect();
        prop_assert!(merged.is_clean && read.len() == days.len() + 1 && read.is_sorted_by(|a, b| a.stamp >= b.stamp));
        prop_assert_eq!(merged.text.matches("The same").count(), days.len());
        prop_assert_eq!(crate::document::index::stale_line(kind, &merged.text), None);
    }
}

#[test]
fn two_edits_of_the_same_text_are_a_conflict_that_shows_both() {
    let cases = [
        (Contents::Tasks, TASKS, "gamma", "gamma rays", "another thing"),
        (Contents::Tasks, TASKS, "[ ] delta", "[x] delta", "[ ] delta and more"),
        (Contents::Tasks, TASKS, "wrapped", "folded", "tucked in"),
        (Contents::Tasks, TASKS, "delta", "delta #priority:high", "delta #priority:low"),
        (Contents::Tasks, TASKS, "Prose.", "Verse.", "Song."),
        (Contents::Entries(EntryKind::Decision), DECISIONS, "Body", "Heart", "Soul"),
    ];
    for (contents, base, old, ours, theirs) in cases {
        let merged = merge(contents, base, &base.replace(old, ours), &base.replace(old, theirs));
        assert!(!merged.is_clean && merged.text.contains(ours) && merged.text.contains(theirs), "{}", merged.text);
    }
}

#[test]
fn deletions_moves_and_line_ends_carry_over() {
    let ours = TASKS
        .replace("- [ ] gamma\n  wrapped\n", "")
        .replace("[ ] delta", "[ ] delta #area:ui")
        .replace('\n', "\r\n");
    let theirs = TASKS.replace("- [ ] delta\n", "").replace("## One\n\n", "## One\n\n- [ ] delta #priority:high\n");
    let expected =
        "# Tasks\n\n## One\n\n- [ ] delta #area:ui #priority:high\n- [ ] alpha\n  - [ ] beta\n\nProse.\n\n## Two\n";
    assert_eq!(merge(Contents::Tasks, TASKS, &ours, &theirs).text, expected.replace('\n', "\r\n"));
}

#[test]
fn order_twins_and_parents_survive() {
    let cases = [
        ("- [ ] a\n- [ ] b\n", "- [x] a\n- [ ] b\n", "- [ ] b\n- [ ] a\n", "- [ ] b\n- [x] a\n"),
        (
            "- [ ] a\n- [ ] b\n  - [ ] t\n",
            "- [ ] a\n  - [ ] t\n- [ ] b\n  - [ ] t\n",
            "- [ ] a\n- [ ] b\n  - [x] t\n",
            "- [ ] a\n  - [ ] t\n- [ ] b\n  - [x] t\n",
        ),
        (
            "## Old\n- [ ] a #added:1\n- [ ] b #added:2\n",
            "## New\n- [ ] a #added:1\n- [ ] b #added:2\n",
            "## Old\n- [ ] a #added:1\n- [x] b #added:2\n",
            "## New\n- [ ] a #added:1\n- [x] b #added:2\n",
        ),
        (
            "- API\n- Web\n",
            "- API\n  - [x] t\n- Web\n",
            "- API\n- Web\n  - [ ] t\n",
            "- API\n  - [x] t\n- Web\n  - [ ] t\n",
        ),
        ("- [ ] a\n- [x] p\n", "- [ ] a\n", "- [ ] a\n- [x] p\n  - [ ] kid\n", "- [ ] a\n- [x] p\n  - [ ] kid\n"),
    ];
    for (base, ours, theirs, expected) in cases {
        assert_eq!(merge(Contents::Tasks, base, ours, theirs).text, expected);
    }
}

#[test]
fn a_tick_that_may_be_another_tasks_is_a_conflict() {
    let cases = [
        ("## API\n- [ ] a\n- [ ] b\n", "## API\n- [x] a\n- [x] b\n", "## Web\n- [ ] a\n- [ ] b\n"),
        ("- API\n  - [ ] t\n- Web\n", "- API\n  - [x] t\n- Web\n", "- API\n- Web\n  - [ ] t\n"),
        ("- [ ] a\n", "- [ ] a\n- [x] Fix #added:1\n", "- [ ] a\n- [ ] Fix #added:2\n"),
        ("- [ ] a\n  check: `true`\n", "- [x] a\n  check: `true`\n", "- [ ] a\n  check: `false`\n"),
    ];
    for (base, ours, theirs) in cases {
        assert!(!merge(Contents::Tasks, base, ours, theirs).is_clean, "{theirs}");
    }
}
