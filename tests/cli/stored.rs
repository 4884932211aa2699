//! What earlier releases stored opens whole. `tests/fixtures/record.sh` made the recordings.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::support::*;

#[test]
fn format_1_opens_whole() {
    let project = Project::empty();
    let fixture = in_repository("tests/fixtures/format-1");
    project
        .sh(&format!(
            "git init -q && cp -R '{0}/context' .context && cp -R '{0}/git-ctx' .git/ctx && cp '{0}/loop.log' .",
            fixture.display()
        ))
        .ok();
    assert_eq!(
        project.states(),
        ["Send invoices #1=done", "Pick a tax rate=blocked", "Fax=skipped", "Reopened=open"]
    );
    let tasks = project.ctx("task list --all --json").ok().list();
    assert_eq!(
        (&tasks[0]["check"], &tasks[0]["after"][0], &tasks[0]["priority"], &tasks[3]["id"]),
        (&"test -f invoices.txt".into(), &"schema".into(), &"high".into(), &"t80018b".into())
    );
    assert_eq!(project.ctx("decision list --all --json").ok().column("title"), ["Use cents", "Use floats"]);
    assert_eq!(
        (project.titles("learning"), project.titles("convention")),
        (vec!["From the log".into()], vec!["Use tabs".into()])
    );
    project.ctx("show schema").ok().says("archive/");
    project.ctx("run --dry-run").ok().says("9 iterations").says("test ! -f bad").says("Which rate?");

    let journal = project.sh("cat .git/ctx/runs/*/journal.jsonl").ok().json_lines();
    let report = project.ctx("report --json").ok().json();
    assert_eq!(
        (&report["outcome"], &report["cost_usd"], &report["rescued_by_retry"]["count"]),
        (&"blocked".into(), &0.75.into(), &1.into())
    );
    assert_eq!(
        report["iterations"].as_array().unwrap().len(),
        journal.iter().filter(|event| event["event"] == "iteration_started").count()
    );
    assert_eq!(
        (&report["tasks"][0]["verified_by"], &report["tasks"][0]["files"][0]["path"]),
        (&serde_json::json!(["gate", "check"]), &"invoices.txt".into())
    );
    assert!(report["shelved"][0]["ref"].is_string());

    project.append("loop.log", &tag("learning", "New"));
    assert_eq!(project.ctx("watch --once --log loop.log").ok().stdout.lines().count(), 1);
    assert_eq!(project.states()[3], "Reopened=open");
}

const RESUME: &str = "run --agent-cmd 'sh agent.sh' --gate 'sh gate.sh'";

/// Unpacks a recording, and points the paths in it at its new folder.
fn recorded(name: &str) -> Project {
    let project = Project::empty();
    let archive = in_repository(&format!("tests/fixtures/killed/{name}.tgz"));
    let mut tar = project.command(find_program("tar").unwrap());
    tar.env("PATH", std::env::var_os("PATH").unwrap());
    Ran::of(tar.arg("-xzf").arg(archive).arg("-C").arg(&project.outside)).ok();
    let (old, new) = ("/tmp/ctx-recording", project.outside.to_str().unwrap());
    let entries = walkdir::WalkDir::new(&project.outside).into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        if let Some(text) = fs::read_to_string(file.path()).ok().filter(|text| text.contains(old)) {
            fs::write(file.path(), text.replace(old, new)).unwrap();
        }
    }
    project
}

#[test]
fn a_run_killed_in_the_checkout_resumes() {
    for name in ["1.0-in-place", "1.1-in-place", "2.0-in-place"] {
        let project = recorded(name);
        assert_eq!(project.states(), ["First=done", "Ask=blocked", "Last=in-progress"], "{name}");
        project.ctx("report").ok().says("Which rate?");

        project.ctx(RESUME).exits(10);
        assert_eq!(project.states(), ["First=done", "Ask=blocked", "Last=done"], "{name}");
        assert_eq!(project.git("show HEAD:half.txt HEAD:last.txt"), "half\ndone");
        assert_eq!(project.titles("learning"), ["Before the kill", "From the first task"], "{name}");
        project
            .sh("git show $(git for-each-ref --format='%(refname)' 'refs/ctx/*/*-ask'):draft.txt")
            .ok()
            .says("draft");
    }
}

#[test]
fn a_run_killed_on_a_branch_with_a_remote_resumes() {
    for name in ["1.1-branch", "2.0-branch"] {
        let project = recorded(name);
        project.ctx("report").ok().says("Which rate?").says("tests/greeting.sh");

        Ran::of(project.ctx_command(&format!("{RESUME} --remote origin")).env("CTX_MACHINE", "one")).exits(10);
        assert_eq!(project.states_on("night"), ["First=done", "Ask=blocked", "Greet=review", "Last=done"]);
        let on_hub = |file: &str| project.git(&format!("-C ../hub.git show night:{file}"));
        assert_eq!([on_hub("half.txt"), on_hub("last.txt"), on_hub("greeting")], ["half", "done", "new"]);
        assert!(["From the first task", "Before the kill"].iter().all(|title| on_hub(LEARNINGS).contains(title)));

        project.ctx("task approve greet").ok();
        assert_eq!(project.states_on("night")[2], "Greet=done");
    }
}

#[test]
fn a_run_killed_in_its_workspace_resumes_and_lands() {
    let project = recorded("2.0-workspace");
    project.ctx("review").ok().says("Which rate?").says("tests/greeting.sh");

    project.ctx(RESUME).exits(10).says("resuming");
    assert_eq!(project.states(), ["First=done", "Ask=blocked", "Greet=review", "Last=done"]);
    assert_eq!(project.git("show HEAD:half.txt HEAD:last.txt HEAD:greeting"), "half\ndone\nold");
    assert_eq!(project.titles("learning"), ["Before the kill", "From the first task"]);
}

#[test]
fn the_record_of_a_pull_request_opens() {
    let project = recorded("2.0-branch");
    let record = in_repository("tests/fixtures/pull-request.json");
    project.sh(&format!("cp '{}' .git/ctx/branches/night*/", record.display())).ok();
    let status = project.ctx("status --json").ok().json();
    let pull = &status["pull_requests"][0];
    assert_eq!((&pull["state"], &pull["number"]), (&"open".into(), &1.into()), "{pull}");
}

/// Each try is stopped at the next of the places that a migration writes to, by a folder or a file in its way.
#[test]
fn a_run_resumes_after_its_migration_was_interrupted_at_each_step() {
    for name in ["1.0-in-place", "1.1-in-place", "1.1-branch"] {
        let records = |project: &Project| -> BTreeSet<PathBuf> {
            let entries = walkdir::WalkDir::new(project.path(".git/ctx")).into_iter().map(Result::unwrap);
            entries.map(|entry| entry.path().strip_prefix(&project.root).unwrap().to_owned()).collect()
        };
        let whole = recorded(name);
        let before = records(&whole);
        let states = whole.states();
        let made = &records(&whole) - &before;
        let is_step = |path: &&PathBuf| {
            !made.iter().any(|other| other != *path && other.ends_with("memory") && path.starts_with(other))
        };
        let mut interruptions = 0;
        for path in made.iter().filter(is_step) {
            let project = recorded(name);
            let obstacle = project.root.join(path);
            if whole.root.join(path).is_dir() {
                project.write(path.to_str().unwrap(), "");
            } else {
                fs::create_dir_all(obstacle.join("in the way")).unwrap();
            }
            interruptions += usize::from(project.ctx("status").code != 0);
            _ = fs::remove_dir_all(&obstacle);
            _ = fs::remove_file(&obstacle);

            assert_eq!(project.states(), states, "{name}: {path:?}");
            let remote = if name.ends_with("branch") { "--remote origin" } else { "" };
            Ran::of(project.ctx_command(&format!("{RESUME} {remote}")).env("CTX_MACHINE", "one"))
                .exits(10)
                .says("resuming");
            assert_eq!(project.states().last().unwrap(), "Last=done", "{name}: {path:?}");
            assert_eq!(project.titles("learning").len(), 2, "{name}: {path:?}");
        }
        assert!(interruptions >= 3, "{name}: {made:?}");
    }
}
