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

#[test]
#[ignore = "needs the corpus"]
fn the_entry_that_a_task_needs_is_found_and_packed() {
    let project = adopt("ActiveMemory+ctx");
    let (mut found, mut packed, mut by_default, mut largest) = (0, 0, 0, 0);
    for row in table("queries.tsv") {
        let task = shlex::try_quote(&row[0]).unwrap();
        found += usize::from(
            project
                .ctx(&format!("search {task} --limit 5 --json"))
                .ok()
                .column("title")
                .iter()
                .any(|title| title.contains(&row[1])),
        );
        let packet = project.ctx(&format!("agent --task {task} --budget 4000")).ok().stdout;
        assert!(crate::recall::real_tokens(&packet) <= 4000);
        packed += usize::from(packet.contains(&row[1]));
        let packet = project.ctx(&format!("agent --task {task}")).ok().stdout;
        by_default += usize::from(packet.contains(&row[1]));
        largest = largest.max(packet.len());
    }
    println!("in the top 5: {found}; in the packet: {by_default}, at 4,000 tokens: {packed}; largest: {largest}");
    assert!(found >= 7 && packed >= 9 && by_default >= 9 && largest < 15_000);
}

#[test]
#[ignore = "needs the corpus"]
fn real_plans_import_whole() {
    for row in table("expected.tsv").iter().filter(|row| row[1..] != ["0"; 3]) {
        let (project, path) = (Project::with_tasks(""), corpus().join(&row[0]));
        for _ in 0..2 {
            project.ctx(&format!("import --trust-checks '{}'", path.display())).ok();
            let sorted = |flags: &str| {
                project.states_in(flags).into_iter().fold(std::collections::BTreeMap::new(), |mut all, state| {
                    (*all.entry(state).or_insert(0) += 1, all).1
                })
            };
            assert_eq!(sorted(""), sorted(&format!("--plan '{}'", path.display())), "{}", row[0]);
        }
    }
    let project = Project::with_tasks("");
    project.ctx(&format!("import '{}'", corpus().join("9oelM+xrpl-cli-ng/prd.json").display())).ok();
    project.ctx("task show US-001").ok().says("done");
}
