//! Results as JSON: the report of jest and vitest, and the lines that ctx's own listeners write.

use serde_json::Value;

use super::{Results, Status, Test};

/// A line that was cut off is passed over.
pub fn read_lines(text: &str) -> Results {
    let mut results = Results { has_runner: true, ..Results::default() };
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).for_each(|test| results.push(test));
    results
}

pub fn read_jest(text: &str) -> Option<Results> {
    let report: Value = serde_json::from_str(text).ok()?;
    let mut results = Results { has_runner: true, ..Results::default() };
    let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let joined = |list: &Value, gap| list.as_array().into_iter().flatten().map(words).collect::<Vec<_>>().join(gap);
    for file in report["testResults"].as_array()? {
        let cases = file["assertionResults"].as_array()?;
        if file["status"] == "failed" && cases.iter().all(|case| case["status"] != "failed") {
            let name = words(&file["name"]).rsplit('/').next().unwrap_or_default().to_owned();
            results.push(Test {
                name,
                suite: String::new(),
                status: Status::Unloadable,
                message: words(&file["message"]),
            });
        }
        for case in cases {
            let status = match case["status"].as_str() {
                // It is expected to fail.
                Some("passed") if case["failing"] == true => Status::Skipped,
                Some("passed") => Status::Passed,
                Some("failed") => Status::Failed,
                _ => Status::Skipped,
            };
            let message = joined(&case["failureMessages"], "\n");
            let message = message.split("\n    at ").next().unwrap_or_default().to_owned();
            results.push(Test {
                name: words(&case["title"]),
                suite: joined(&case["ancestorTitles"], " "),
                status,
                message,
            });
        }
    }
    Some(results)
}
