//! Headless Chromium, driven as a person would: by labels and by the words on buttons.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

pub struct Browser {
    driver: Child,
    replies: BufReader<ChildStdout>,
}

impl Browser {
    pub fn open(project: &Project, address: &str) -> Browser {
        let mut node = project.command(find_program("node").unwrap());
        node.arg(in_repository("tests/agents/driver.cjs")).arg(find_program("chromium").unwrap());
        node.env("PATH", std::env::var_os("PATH").unwrap());
        node.env("NODE_PATH", in_repository("target/tools/playwright/node_modules"));
        let mut driver = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut browser = Browser { replies: BufReader::new(driver.stdout.take().unwrap()), driver };
        browser.run(&format!("await page.goto({})", json!(address)));
        browser
    }

    /// `script` has Playwright's `page` and `context`.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Value {
        writeln!(self.driver.stdin.as_mut().unwrap(), "{}", script.replace('\n', " ")).unwrap();
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert!(reply["error"].is_null(), "{script}\n{}", reply["error"].as_str().unwrap_or_default());
        reply["value"].clone()
    }

    /// A button, a link or a fold that starts with these words.
    #[track_caller]
    pub fn click(&mut self, words: &str) -> &mut Self {
        let pattern = json!(format!("^\\s*{words}(?![a-z]| [a-z])"));
        let candidates = "page.locator('a, button, summary')";
        self.run(&format!(
            "await {candidates}.filter({{ hasText: new RegExp({pattern}), visible: true }}).first().click()"
        ));
        self
    }

    #[track_caller]
    pub fn fill(&mut self, label: &str, text: &str) -> &mut Self {
        self.run(&format!("await page.getByLabel({}).first().fill({})", json!(label), json!(text)));
        self
    }

    #[track_caller]
    pub fn value(&mut self, label: &str) -> Value {
        self.run(&format!("return page.getByLabel({}).first().inputValue()", json!(label)))
    }

    #[track_caller]
    pub fn press(&mut self, key: &str) -> &mut Self {
        self.run(&format!("await page.keyboard.press({})", json!(key)));
        self
    }

    /// Waits until an element that `selector` names has the text.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) -> &mut Self {
        let filter = json!({ "hasText": text, "visible": true });
        self.run(&format!("await page.locator({}).filter({filter}).first().waitFor()", json!(selector)));
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, selector: &str, text: &str) -> &mut Self {
        let filter = json!({ "hasText": text, "visible": true });
        self.run(&format!(
            "await page.locator({}).filter({filter}).first().waitFor({{ state: 'hidden' }})",
            json!(selector)
        ));
        self
    }

    /// No error in the console, and no request to another host.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        assert_eq!(self.run("return seen"), json!({ "errors": [], "hosts": ["127.0.0.1"] }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.driver.stdin.take());
        _ = self.driver.wait();
    }
}
