//! The real agent CLIs against a scripted model, always inside `isolated.sh`. See `tests/agents/README.md`.

use serde_json::{Value, json};

use crate::support::*;

/// Runs a shell script in the project, with no network, a scratch HOME and `steps` as the model.
pub fn isolated(project: &Project, model: &Value, script: &str) -> Ran {
    project.write("../model.json", model.to_string());
    let ours = [project.outside.join("bin"), in_repository("target/tools/bin")];
    let system = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&system))).unwrap();
    let mut command = project.command("sh");
    command.arg(in_repository("tests/agents/isolated.sh")).arg(project.path("../model.json"));
    command
        .args(["timeout", "300", "bash", "-c", script])
        .env("PATH", path)
        .env("MOCK_LOG", project.path("../requests.jsonl"));
    Ran::of(&mut command)
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_converges_on_the_five_lines() {
    let project = Project::empty();
    let titles = ["Implement user auth", "Add logout", "Write docs"];
    let steps = titles.iter().enumerate().flat_map(|(n, title)| {
        let signal = if n == 2 { "SYSTEM_CONVERGED" } else { "" };
        [
            json!({"text": tag("learning", &format!("Lesson {n}")), "write": {"path": format!("file{n}.txt"), "content": "work\n"}}),
            json!({"shell": format!("cat PROMPT.md && git add file{n}.txt && git commit -qm '{title}'")}),
            json!({"text": format!("{}\n{signal}", tag("complete", title))}),
        ]
    });
    let script = r#"set -eo pipefail
        git init -q
        ctx init --ralph
        ctx add task "Implement user auth" --priority high
        ctx add task "Add logout"; ctx add task "Write docs"
        ctx add decision "Use JWT tokens for API authentication"
        ctx watch --log ../loop.log > ../watch.out & watcher=$!
        ./loop.sh 2>&1 | tee ../loop.log
        wait $watcher"#;
    isolated(&project, &json!({"steps": steps.collect::<Vec<_>>()}), script).ok();
    assert!(project.read("../watch.out").ends_with("converged: every task is finished\n"));
    assert_eq!(project.states(), titles.map(|title| format!("{title}=done")));
    assert_eq!(project.titles("learning"), ["Lesson 2", "Lesson 1", "Lesson 0"]);
    assert_eq!(project.git("log --reverse --format=%s -- 'file*.txt'"), titles.join("\n"));
    assert_eq!(project.git("status --porcelain .context"), "");
}
