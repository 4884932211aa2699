//! The personal store, the list of projects, and `ctx setup`.

use crate::support::*;

const TOOLS: [&str; 8] = ["claude-code", "codex", "gemini", "opencode", "cursor", "copilot", "aider", "windsurf"];

#[test]
fn global_entries_join_in_when_relevant_and_other_projects_only_when_asked() {
    let project = Project::with_tasks("- [ ] Tune Postgres\n- [ ] Pay #blocked\n  Which provider?\n");
    project.sh("mkdir ../shop && cd ../shop && ctx init && ctx add learning 'Postgres in the shop'").ok();
    project
        .sh("cd / && ctx add learning 'Postgres needs vacuuming' --global && ctx add learning 'Unrelated' --global")
        .ok();
    assert!(project.exists("../home/.local/share/ctx/LEARNINGS.md"));
    project.ctx("agent").ok().says("needs vacuuming").says("[global]").never_says("Unrelated").never_says("shop");
    project.ctx("search postgres").ok().says("vacuuming [global]").never_says("shop");
    project.ctx("search postgres --all-projects").ok().says("Postgres in the shop [shop]");
    project.sh("CTX_HOME=../elsewhere ctx search postgres").ok().never_says("vacuuming");

    project.ctx("demo").ok();
    assert_eq!(project.ctx("projects --json").ok().column("name"), ["project", "shop"]);
    project
        .sh("rm -r ../shop/.context && ctx projects")
        .ok()
        .says("0 of 2 finished")
        .says("Which provider?")
        .says("no context folder");
    project.sh("ctx projects remove shop && ctx projects add --name mine").ok();
    assert_eq!(project.ctx("projects --json").ok().column("name"), ["mine"]);
}

#[test]
fn two_homes_that_sync_at_once_end_with_the_same_store() {
    let project = Project::empty();
    project.git("init -q --bare ../remote.git");
    project.ctx("global sync").exits(1).says("no remote");
    let adding = |home: &str| {
        let script = format!(
            "for n in 1 2 3 4 5 6; do ctx add learning {home}$n -g && ctx add convention {home}$n -g && ctx global sync ../remote.git || exit 1; done"
        );
        Running::start(
            &project,
            project.command("sh").args(["-c", &script]).env("CTX_HOME", project.outside.join(home)),
        )
    };
    [adding("a"), adding("b")].into_iter().for_each(|home| _ = home.wait().ok());
    project.sh("for home in a b a; do CTX_HOME=../$home ctx global sync || exit 1; done").ok();
    for name in ["LEARNINGS.md", "CONVENTIONS.md"] {
        assert_eq!(project.read(&format!("../a/{name}")), project.read(&format!("../b/{name}")));
    }
    assert_eq!(
        ["learning", "convention"].map(|kind| project
            .ctx(&format!("--context-dir ../b {kind} list --json"))
            .ok()
            .list()
            .len()),
        [12; 2]
    );
}

#[test]
fn a_sync_that_loses_a_race_tries_again_and_a_conflict_waits_for_its_owner() {
    let project = Project::empty();
    project.sh("git init -q --bare ../remote.git && for home in a b; do export CTX_HOME=../$home; ctx add learning $home -l old -g && ctx global sync ../remote.git; done").ok();
    project.script(
        "../a/.git/hooks/pre-push",
        r#"rm "$0"; export CTX_HOME="$OUT/b"; unset GIT_DIR; ctx add learning raced -g && ctx global sync"#,
    );
    project.sh("export CTX_HOME=../a; ctx add learning late -g && ctx global sync").ok();
    assert!(project.read("../a/LEARNINGS.md").contains("raced"));
    for home in ["a", "b"] {
        project.write(
            &format!("../{home}/LEARNINGS.md"),
            project
                .read("../a/LEARNINGS.md")
                .replacen(": old", &format!(": by {home}"), 1)
                .replace(": by a", &format!(": by {home}")),
        );
    }
    project
        .sh("CTX_HOME=../a ctx global sync && CTX_HOME=../b ctx global sync")
        .exits(1)
        .says("LEARNINGS.md:")
        .says("conflict");
    project.sh("sed '/^[<=>]\\{7\\}/d' ../b/LEARNINGS.md > ../t && cp ../t ../b/LEARNINGS.md && CTX_HOME=../b ctx global sync").ok();
}

#[test]
fn setup_shows_writes_once_and_removes_without_a_trace() {
    let settings = [
        (
            ".claude/settings.json",
            "{\n    \"z\": 1.50,\n    \"hooks\": {\n        \"SessionStart\": [\n            {\"hooks\": []}\n        ]\n    }\n}\n",
        ),
        (".mcp.json", "{\r\n  \"mcpServers\": {\r\n    \"mine\": {}\r\n  }\r\n}\r\n"),
        (".vscode/mcp.json", "{\n  // mine\n  \"inputs\": []\n}\n"),
        (".codex/config.toml", "# mine\nmodel = \"m\"\n"),
        (".aider.conf.yml", "model: m\n"),
        ("AGENTS.md", "# Mine\n"),
    ];
    for has_settings in [false, true] {
        let project = Project::with_tasks("");
        settings.iter().filter(|_| has_settings).for_each(|(name, text)| project.write(name, text));
        let before = project.files();
        for tool in TOOLS {
            project.ctx(&format!("hook {tool}")).ok().says("ctx agent");
            assert_eq!(project.files(), before);
            project.ctx(&format!("setup {tool} --write")).ok();
            let written = project.files();
            assert!(written != before && !(has_settings && project.exists("CLAUDE.md")));
            project.ctx(&format!("setup {tool} -w")).ok().never_says("created").never_says("updated");
            assert_eq!(project.files(), written);
            project.ctx(&format!("setup {tool} --remove")).ok();
            assert_eq!(project.files(), before, "{tool}");
        }
    }
}

#[test]
fn setup_leaves_alone_what_it_cannot_read_or_the_user_has_edited() {
    let project = Project::with_tasks("- [ ] a\n");
    project.write(".mcp.json", "{ broken");
    let before = project.files();
    project.ctx("setup claude-code --write").exits(1).says(".mcp.json");
    assert_eq!(project.files(), before);
    project.sh("rm .mcp.json && ctx setup claude-code -w && echo mine >> .claude/skills/wrap-up/SKILL.md && ctx setup claude-code -w && ctx setup claude-code --remove").ok();
    assert!(
        project.read(".claude/skills/wrap-up/SKILL.md").ends_with("mine\n")
            && !project.exists(".claude/skills/grill-me")
    );
    assert_eq!(project.sh("CTX_RUN=x ctx agent --hook; cd .. && ctx agent --hook").ok().stdout, "");
}

#[test]
fn a_sync_from_a_git_hook_stays_out_of_that_hooks_repository() {
    let project = Project::with_tasks("- [ ] a\n");
    project
        .sh("git init -q --bare ../origin && git init -q --bare ../store && git remote add origin $OUT/origin")
        .ok();
    project.sh("git push -q origin main && ctx global sync $OUT/store && ctx add learning --global Private").ok();
    project.script(".git/hooks/post-commit", "mkdir $OUT/once && ctx global sync");
    project.sh("git worktree add -q ../linked -b side && git -C ../linked commit -qm next --allow-empty").ok();
    assert_eq!(project.git("-C ../origin rev-parse main"), project.git("rev-parse main"));
    assert!(project.git("-C ../store show main:LEARNINGS.md").contains("Private"));
}
