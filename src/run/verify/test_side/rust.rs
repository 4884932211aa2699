//! The tests inside a Rust source file.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use syn::spanned::Spanned;
use syn::{Attribute, Item, Meta};

/// The parser recurses, so a file that nests deeper than this is left to the test results.
const DEEPEST: usize = 1000;
const STACK: usize = 256 << 20;

/// What one module, or the file itself, has for tests.
#[derive(Default)]
struct Module {
    tests: Vec<Range<usize>>,
    /// Where another item can be added.
    end: usize,
}

/// The file `code` with the test items of the file `tests`, each in its module. `None` if they are the same.
pub fn combine(tests: &str, code: &str) -> Option<String> {
    let of_tests = modules(tests)?;
    let of_code = modules(code)?;
    let items = |text: &str, modules: &BTreeMap<String, Module>, name: &String| -> String {
        let ranges = modules.get(name).into_iter().flat_map(|module| &module.tests);
        ranges.filter_map(|range| text.get(range.clone())).map(|item| format!("\n{item}\n")).collect()
    };
    if of_code.keys().all(|name| items(tests, &of_tests, name) == items(code, &of_code, name)) {
        return None;
    }
    let mut edits = Vec::new();
    for (name, module) in &of_code {
        edits.extend(module.tests.iter().map(|range| (range.clone(), String::new())));
        edits.push((module.end..module.end, items(tests, &of_tests, name)));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut combined = String::new();
    let mut done = 0;
    for (range, text) in edits {
        combined.push_str(code.get(done..range.start)?);
        combined.push_str(&text);
        done = range.end;
    }
    Some(combined + code.get(done..)?)
}

/// The numbers of the lines that its test items take up.
pub fn test_lines(text: &str) -> Vec<RangeInclusive<usize>> {
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
    let items = modules(text).unwrap_or_default().into_values().flat_map(|module| module.tests);
    items.map(|item| line_of(item.start)..=line_of(item.end)).collect()
}

/// By their paths. `None` for a file that does not parse.
fn modules(text: &str) -> Option<BTreeMap<String, Module>> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"([{".contains(&byte))).saturating_sub(usize::from(b")]}".contains(&byte)));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST) {
        return None;
    }
    let parse = || {
        let file: syn::File = syn::parse_str(text).ok()?;
        let mut modules = BTreeMap::new();
        collect(&file.items, String::new(), text.len(), &mut modules);
        Some(modules)
    };
    // The parser also keeps every text that a thread has given it.
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, parse).ok()?.join().ok()?
    })
}

fn collect(items: &[Item], path: String, end: usize, modules: &mut BTreeMap<String, Module>) {
    let mut tests = Vec::new();
    for item in items {
        match item {
            _ if attributes(item).iter().any(marks_test) => tests.push(item.span().byte_range()),
            Item::Mod(syn::ItemMod { ident, content: Some((braces, items)), .. }) => {
                collect(items, format!("{path}::{ident}"), braces.span.close().byte_range().start, modules);
            }
            _ => {}
        }
    }
    let module = modules.entry(path).or_default();
    module.tests.extend(tests);
    module.end = end;
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Fn(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Const(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        _ => &[],
    }
}

/// `#[test]`, `#[tokio::test]`, `#[rstest]`, `#[cfg(test)]` or `#[cfg(all(test, …))]`.
fn marks_test(attribute: &Attribute) -> bool {
    if let Meta::List(list) = &attribute.meta
        && list.path.is_ident("cfg")
    {
        let condition = list.tokens.to_string().replace(' ', "");
        return condition == "test"
            || (condition.starts_with("all(")
                && ["(test,", ",test,", ",test)"].iter().any(|part| condition.contains(part)));
    }
    let name = attribute.path().segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default();
    name.ends_with("test") || name == "test_case"
}
