//! What `tests/fuzz` checks. It lives here because the library exports nothing of its inside; only fuzzing and
//! test builds compile it.

use crate::agent::stream::Stream;
use crate::document::entry::{EntryKind, entries};
use crate::document::entry_edit::{self, NewEntry};
use crate::document::merge::{Contents, merge as merge_texts};
use crate::document::plan::Plan;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::document::{convention, escape, tracked};
use crate::forge::address::Address;
use crate::forge::{gh, words};
use crate::pr::{description, log};
use crate::protocol::{Item, Scanner};
use crate::results::{LineReader, junit};
use crate::store::update::Update;
use crate::{import, secret};

/// Context files hold no NUL, so it can part several texts in one input.
fn texts<const N: usize>(data: &[u8]) -> [String; N] {
    let mut parts = data.split(|&byte| byte == 0).map(|part| String::from_utf8_lossy(part).into_owned());
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// A file and a text to add to it: nothing panics, and no edit loses or forges a task.
pub fn markdown(data: &[u8]) {
    let [file, text] = texts(data);
    secret::find(&file);
    _ = convention::add(&file, &convention::render(&text), None);
    for kind in EntryKind::ALL {
        let section =
            NewEntry { text: text.clone(), ..NewEntry::default() }.render(kind, "2026-01-01-000000", None);
        _ = entry_edit::add(kind, &file, &section);
        entry_edit::remove(kind, &file, &entries(kind, &file).collect::<Vec<_>>().iter().collect::<Vec<_>>());
    }
    let Ok(plan) = Plan::parse(file) else { return };
    _ = Queue::new(plan.clone(), || Ok(Vec::new())).map(|queue| (queue.standing(), queue.broken_links()));
    let count = |text: String| Plan::parse(text).map(|plan| plan.tasks.len()).ok();
    if let Ok((new, _)) = plan.add(&NewTask { text, ..NewTask::default() }, &Place::Current, "2026-01-01") {
        assert_eq!(count(new), Some(plan.tasks.len() + 1));
    }
    for task in plan.tasks.iter().take(3) {
        let new = Plan::parse(plan.edit().state(task, State::Done).note(task, "2026-01-01", "note").apply());
        let state_of = |plan: &Plan| plan.tasks.iter().map(|task| task.state).collect::<Vec<_>>();
        let expected: Vec<State> = plan
            .tasks
            .iter()
            .map(|other| if other.line == task.line { State::Done } else { other.state })
            .collect();
        assert_eq!(new.as_ref().map(state_of), Ok(expected));
    }
}

/// The first byte says how the rest is cut into reads, which must not matter.
pub fn scanner(data: &[u8]) {
    let Some((size, log)) = data.split_first() else { return };
    let scan = |size: usize| {
        let mut scanner = Scanner::new(None);
        log.chunks(size).for_each(|piece| scanner.feed(piece));
        scanner.end_message();
        scanner.take_findings()
    };
    let findings = scan(usize::MAX);
    assert_eq!(scan(usize::from(size % 32) + 1), findings);
    for finding in findings {
        if let Item::Tag(tag) = finding.item {
            _ = Update::from_tag(&tag);
        }
    }
}

/// As `scanner`, for the agents' streams.
pub fn stream(data: &[u8]) {
    let Some((size, log)) = data.split_first() else { return };
    let read = |size: usize| {
        let mut stream = Stream::new(None, true);
        log.chunks(size).for_each(|piece| stream.feed(piece));
        stream.finish();
        let output = stream.take();
        (output.findings, output.events)
    };
    assert_eq!(read(usize::from(size % 64) + 1), read(usize::MAX));
}

/// Base, ours and theirs: a word that either side added is in the result.
pub fn merge(data: &[u8]) {
    let [base, ours, theirs] = texts(data);
    if [&base, &ours, &theirs].iter().any(|text| crate::document::lines::refuse_conflicts(text).is_err()) {
        return;
    }
    for contents in [Contents::Tasks, Contents::Entries(EntryKind::Learning), Contents::Prose] {
        let merged = merge_texts(contents, &base, &ours, &theirs).text;
        let has_handoff = ours.contains("ctx:status");
        let words = [&ours, &theirs].into_iter().flat_map(|side| side.split([' ', '\n']));
        for word in words.filter(|word| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_lowercase())) {
            assert!(has_handoff || base.contains(word) || merged.contains(word), "{word} is lost in {merged:?}");
        }
    }
}

/// As `scanner`, for a test runner's output. A run loses no test against itself.
pub fn results(data: &[u8]) {
    let Some((size, output)) = data.split_first() else { return };
    let read = |size: usize| {
        let mut reader = LineReader::default();
        output.chunks(size).for_each(|piece| reader.feed(piece));
        reader.finish()
    };
    let whole = read(usize::MAX);
    assert_eq!(read(usize::from(size % 32) + 1), whole);
    for results in junit::read(&String::from_utf8_lossy(output)).into_iter().chain([whole]) {
        results.describe_failures();
        assert_eq!(results.new_failures(Some(&results)), [""; 0]);
        assert_eq!(results.lost_in(Some(&results), &Default::default()), [""; 0]);
    }
}

/// A tracker's export or a plan, and the plan that takes it: no task is lost or forged, and a tracker adds each once.
pub fn import(data: &[u8]) {
    let [export, file] = texts(data);
    _ = import::backlog::record(&export);
    let Ok(plan) = Plan::parse(file) else { return };
    let read = |text: String, added: usize| {
        let new = plan.with_text(text).unwrap();
        assert_eq!(new.tasks.len(), plan.tasks.len() + added);
        new
    };
    if !import::is_json(&export) {
        if let Some(Ok((text, added))) = Plan::parse(export).ok().map(|other| plan.import(&other, &[], None)) {
            read(text, added);
        }
    } else if let Ok(tracker) = import::read_json(&export, None) {
        let sync = |plan: &Plan| tracked::sync(plan, &[], &tracker.source, &tracker.tasks, "2026-01-01");
        if let Ok(synced) = sync(&plan) {
            assert_eq!(sync(&read(synced.text, synced.added)).map(|again| again.added).ok(), Some(0));
        }
    }
}

/// A text from a forge, and ours: nothing panics, and our part of a description is found again.
pub fn forge(data: &[u8]) {
    let [theirs, ours] = texts(data);
    words::visible(&theirs);
    Address::read(&theirs);
    gh::read_reply(&theirs);
    log::failing_part(&theirs);
    let ours = escape::literal(&crate::text::excerpt(&ours, 500));
    let body = description::with_text(&theirs, &ours, "", true);
    assert!(description::is_our_draft(&body));
    assert_eq!(description::with_text(&body, &ours, "", true), body);
}

/// Every input that a fuzzer has found a fault with, named after its target.
#[test]
fn inputs_that_once_failed_pass() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/found");
    let targets = [
        ("markdown", markdown as fn(&[u8])),
        ("scanner", scanner),
        ("stream", stream),
        ("merge", merge),
        ("results", results),
        ("import", import),
        ("forge", forge),
    ];
    let inputs = crate::store::file::files_in(&folder, "");
    assert!(!inputs.is_empty());
    for path in inputs {
        let (_, target) =
            targets.iter().find(|(name, _)| crate::store::file::file_name(&path).starts_with(name)).unwrap();
        println!("{}", path.display());
        target(&std::fs::read(&path).unwrap());
    }
}
