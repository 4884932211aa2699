//! Real context folders from public repositories. They are not ours to ship, so `CTX_CORPUS` names their folder.

use std::path::PathBuf;

use crate::support::*;

fn corpus() -> PathBuf {
    std::env::var_os("CTX_CORPUS").expect("set CTX_CORPUS").into()
}

fn table(name: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(corpus().join(name)).unwrap();
    text.lines().skip(1).map(|line| line.split('\t').map(str::to_owned).collect()).collect()
}

fn adopt(folder: &str) -> Project {
    let project = Project::empty();
    Ran::of(project.command("cp").arg("-R").arg(corpus().join(folder).join("context")).arg(".context")).ok();
    project.sh("chmod -R u+w .context && git init -q").ok();
    project.commit();
    project
}

#[test]
#[ignore = "needs the corpus"]
fn task_counts_match_an_independent_parser() {
    for row in table("expected.tsv") {
        let project = Project::empty();
        project.write("plan.md", std::fs::read(corpus().join(&row[0])).unwrap());
        let states = project.ctx("task list --all --json --plan plan.md").ok().column("state");
        let count =
            |wanted: &[&str]| states.iter().filter(|state| wanted.contains(&state.as_str())).count().to_string();
        assert_eq!(
            [count(&["open", "in-progress", "blocked"]), count(&["done"]), count(&["skipped"])],
            row[1..],
            "{}",
            row[0]
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn edits_change_only_the_intended_lines() {
    for folder in table("expected.tsv").iter().filter_map(|row| row[0].strip_suffix("/context/TASKS.md")) {
        let project = adopt(folder);
        let changed = || -> Vec<String> {
            project.git("add -A");
            let diff = project.git("diff --cached -U0");
            project.commit();
            let lines = diff.lines().filter(|line| {
                line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("--- ")
            });
            lines.filter(|line| *line != "+").map(str::to_owned).collect()
        };
        project.ctx("add task 'Brand new'").ok();
        assert!(matches!(&changed()[..], [line] if line.starts_with("+- [ ] Brand new #added:")), "{folder}");
        let next = project.ctx("task next --json").ok().json();
        project.ctx(&format!("complete {}", next["id"])).ok();
        assert!(matches!(&changed()[..], [old, new] if old[1..].replacen("[ ]", "[x]", 1) == new[1..]), "{folder}");
        for kind in ["decision", "learning", "convention"] {
            let before = project.titles(kind);
            project.ctx(&format!("add {kind} 'Brand new'")).ok();
            let lines = changed();
            assert!(lines.len() <= 6 && lines.iter().all(|line| line.starts_with('+')), "{folder}: {lines:?}");
            let mut after = project.titles(kind);
            after.remove(after.iter().position(|title| title == "Brand new").unwrap());
            assert_eq!(after, before, "{folder}");
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn split_out_folders_are_read_whole() {
    let project = adopt("ActiveMemory+ctx");
    assert_eq!(project.titles("decision").len() + project.titles("learning").len(), 166);
}
