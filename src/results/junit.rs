//! JUnit XML, which most runners can write.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::{Results, Status, Test};

/// `None` for a file that is no such report, or was cut off.
pub fn read(xml: &str) -> Option<Results> {
    let mut reader = Reader::from_str(xml);
    let mut results = Results { has_runner: true, ..Results::default() };
    let mut test: Option<Test> = None;
    let mut depth = 0_usize;
    let mut is_report = false;
    let mut is_in_failure = false;
    loop {
        let event = reader.read_event().ok()?;
        if let Event::Start(element) | Event::Empty(element) = &event {
            depth += usize::from(matches!(event, Event::Start(_)));
            match (element.name().as_ref(), &mut test) {
                ("testsuite" | "testsuites", _) => is_report = true,
                ("testcase", _) => {
                    let name = attribute(element, "name");
                    let suite = attribute(element, "classname");
                    // GoogleTest marks a disabled test so.
                    let has_run =
                        attribute(element, "status") != "notrun" && attribute(element, "result") != "suppressed";
                    let status = if has_run { Status::Passed } else { Status::Skipped };
                    test = Some(Test { name, suite, status, message: String::new() });
                }
                ("skipped", Some(test)) => test.status = Status::Skipped,
                ("failure" | "error", Some(test)) => {
                    test.message = attribute(element, "message");
                    // pytest's words for a file that it could not import, whose text then has the cause.
                    let is_unloadable = test.message == "collection failure";
                    test.status = if is_unloadable { Status::Unloadable } else { Status::Failed };
                    is_in_failure = matches!(event, Event::Start(_)) && (is_unloadable || test.message.is_empty());
                }
                _ => {}
            }
        }
        let text = match &event {
            Event::Text(text) => text.to_string(),
            Event::CData(text) => text.to_string(),
            Event::GeneralRef(name) => unescape(&format!("&{};", &**name)),
            Event::Empty(element) if element.name().as_ref() == "testcase" => {
                test.take().into_iter().for_each(|test| results.push(test));
                continue;
            }
            Event::End(element) => {
                depth = depth.saturating_sub(1);
                is_in_failure = false;
                test.take_if(|_| element.name().as_ref() == "testcase")
                    .into_iter()
                    .for_each(|test| results.push(test));
                continue;
            }
            Event::Eof => return (is_report && depth == 0).then_some(results),
            _ => continue,
        };
        if is_in_failure && let Some(test) = test.as_mut() {
            test.message.push_str(&text);
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> String {
    element.try_get_attribute(name).ok().flatten().map(|attribute| unescape(&attribute.value)).unwrap_or_default()
}

fn unescape(text: &str) -> String {
    quick_xml::escape::unescape(text).map_or_else(|_| text.to_owned(), Into::into)
}
