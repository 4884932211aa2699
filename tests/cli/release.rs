//! Help, the reference, the layers, and what earlier releases stored.

use std::collections::BTreeSet;

use crate::support::*;

/// The commands that the first screen names, each followed by its subcommands.
fn commands(project: &Project) -> Vec<(String, String)> {
    let overview = project.ctx("--help").ok().stdout;
    let groups = overview.split("\n\n").nth(2).unwrap().lines();
    let mut pending: Vec<String> =
        groups.flat_map(|line| line[13..].split_whitespace()).map(str::to_owned).rev().collect();
    let mut all = Vec::new();
    while let Some(command) = pending.pop() {
        let help = project.ctx(&format!("{command} --help")).ok().stdout;
        let listed = help.split("Commands:\n").skip(1).flat_map(str::lines).take_while(|line| !line.is_empty());
        let names: Vec<&str> = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next())
            .collect();
        pending.extend(names.iter().rev().filter(|name| **name != "help").map(|name| format!("{command} {name}")));
        all.push((command, help));
    }
    all
}

#[test]
fn the_reference_equals_the_help_and_each_command_has_an_example() {
    let project = Project::empty();
    let overview = project.ctx("--help").ok().stdout;
    assert!(overview.lines().count() <= 24 && overview.lines().all(|line| line.len() <= 80));
    let mut reference = format!(
        "# Commands\n\nThis page is the output of `--help`; a test keeps it so.\n\n```text\n{overview}```\n"
    );
    // Each command has the same three flags, which are on the first screen.
    let shared =
        regex::Regex::new(r"(?m)^ +(--context-dir|--no-color|-h, --help).*\n( {10,}[^ -].*\n)*\n?").unwrap();
    for (command, help) in commands(&project) {
        assert!(help.contains("\nExample"), "{command}");
        let own = shared
            .replace_all(&help, "")
            .replace("Options:\nExample", "Example")
            .replace("\nExample", "\n\nExample")
            .replace("\n\n\n", "\n\n");
        reference += &format!(
            "\n## ctx {command}\n\n```text\n{}```\n",
            own.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>()
        );
    }
    let path = in_repository("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &reference).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference, "run: UPDATE_DOCS=1 cargo test reference");
}

#[test]
fn every_command_is_on_the_first_screen_and_has_a_man_page_and_completion() {
    let project = Project::empty();
    project.ctx("man pages").ok();
    let pages: Vec<String> =
        project.files().into_keys().map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    let mut expected: Vec<String> = commands(&project)
        .iter()
        .map(|(name, _)| format!("ctx-{}", name.replace(' ', "-")))
        .chain(["ctx".into()])
        .collect();
    expected.sort_by_key(|name| format!("{name}.1"));
    assert_eq!(pages, expected);
    assert!(project.read("pages/ctx-run.1").contains("max\\-cost"));
    project.sh("ctx completion bash > ../c && bash -n ../c && grep -q -- --max-cost ../c").ok();
    project.ctx("journal import --all").exits(2).says("a command of the Go ctx").says("ctx session");
    project.ctx("-v").ok().says(env!("CARGO_PKG_VERSION"));
}

/// The rows of the page's `number`th diagram, each as the modules that it names.
fn layers(number: usize) -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    let diagram = page.split("```text\n").nth(number).unwrap().split("```").next().unwrap();
    let names = |line: &str| {
        line[..line.len().min(46)].split([' ', '/']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    };
    diagram.lines().map(names).collect()
}

/// Each source file below `folder`, with the module of that folder that it belongs to and its depth in it.
fn sources(folder: &str) -> Vec<(String, usize, String)> {
    let paths = walkdir::WalkDir::new(in_repository(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |path: std::path::PathBuf| {
        let name = path
            .strip_prefix(in_repository(folder))
            .unwrap()
            .to_str()
            .unwrap()
            .replace("/mod.rs", "")
            .replace(".rs", "");
        (
            name.split('/').next().unwrap().to_owned(),
            name.split('/').count(),
            std::fs::read_to_string(path).unwrap(),
        )
    };
    paths.filter(|path| path.is_file()).map(source).collect()
}

/// The first name after each `prefix`, or each name in the braces after it.
fn imports(source: &str, prefix: &str) -> Vec<String> {
    let first_name =
        |text: &str| text.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(first_name).collect(),
        None => vec![first_name(rest)],
    };
    source.split(prefix).skip(1).flat_map(names).collect()
}

#[test]
fn imports_point_down_the_layers_that_the_docs_draw() {
    let rows = layers(1);
    let row_of = |module: &String| rows.iter().position(|row| row.contains(module));
    for (module, _, source) in sources("src") {
        let Some(row) = row_of(&module).filter(|row| row + 1 < rows.len()) else { continue };
        for used in imports(&source, "crate::") {
            assert!(
                used == module || used == "testing" || row_of(&used).is_some_and(|other| other > row),
                "{module} uses {used}"
            );
        }
    }
}

#[test]
fn imports_inside_the_runner_point_down_too() {
    let rows = layers(2);
    let row_of = |module: &String| rows.iter().position(|row| row.contains(module));
    for (module, depth, source) in sources("src/run") {
        let row = row_of(&module).unwrap_or_else(|| panic!("{module} is not in the diagram"));
        let siblings =
            if depth == 1 { imports(source.split("#[cfg(test)]").next().unwrap(), "super::") } else { Vec::new() };
        for used in imports(&source, "crate::run::").into_iter().chain(siblings) {
            assert!(used == module || row_of(&used).is_some_and(|other| other > row), "{module} uses {used}");
        }
    }
}

#[test]
fn the_modules_of_a_folder_import_in_no_circle() {
    let folders = walkdir::WalkDir::new(in_repository("src")).min_depth(1).into_iter().map(Result::unwrap);
    for folder in folders.filter(|entry| entry.file_type().is_dir()) {
        let folder = folder.path().strip_prefix(in_repository("")).unwrap().to_str().unwrap();
        let path = format!("{}::", folder.replacen("src", "crate", 1).replace('/', "::"));
        let mut uses = BTreeSet::new();
        for (module, depth, source) in sources(folder) {
            let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let siblings = if depth == 1 { imports(source, "super::") } else { Vec::new() };
            let others = imports(source, &path).into_iter().chain(siblings).filter(|used| *used != module);
            uses.extend(others.map(|used| (module.clone(), used)));
        }
        // Only what is in a circle, or leads to one, outlasts this.
        for _ in 0..uses.len() {
            let users: BTreeSet<String> = uses.iter().map(|(user, _)| user.clone()).collect();
            uses.retain(|(_, used)| users.contains(used));
        }
        assert!(uses.is_empty(), "{folder}: {uses:?}");
    }
}

#[test]
#[ignore = "needs actionlint"]
fn lint_workflows() {
    let workflows = [
        ".github/workflows/ci.yml",
        ".github/workflows/release.yml",
        "docs/ctx-run.yml",
        "docs/ctx-fleet.yml",
        "docs/ctx-verify.yml",
    ];
    let mut actionlint = std::process::Command::new(in_repository("target/tools/actionlint/bin/actionlint"));
    Ran::of(actionlint.current_dir(in_repository("")).args(workflows.map(in_repository))).ok();
}

#[test]
fn the_largest_value_of_each_number_is_taken_or_refused() {
    let project = Project::for_run("- [ ] a\n- [~] b #added:2020-01-01\n", &format!("{WORK}; {CLAIM}"));
    project.ctx("add learning 'Tests need a clock'").ok();
    project.append(".context/config.toml", &format!("stale_age_days = {0}\ntoken_budget = {0}\n", i64::MAX));
    let (wide, narrow) = (u64::MAX, u32::MAX);
    for command in [
        format!("agent --task clock --budget {wide}"),
        format!("agent --task clock --session s --cooldown {wide}s"),
        format!("load --budget {wide}"),
        format!("search clock --limit {wide}"),
    ] {
        project.ctx(&command).ok().says("Tests need a clock");
    }
    project.ctx("drift").ok().never_says("no news");
    project.ctx(&format!("complete {wide}")).exits(1).says("no task number");
    project.run(&format!("--max-time {wide}s")).exits(2).says("ten years");
    project.run(&format!("--retries {narrow} --max-iterations {narrow} --max-turns {narrow}")).ok();
    project.ctx(&format!("session list --limit {wide}")).ok().says("converged");
    project.ctx(&format!("session show --iteration {narrow}")).exits(1).says("no iteration");
}

#[test]
fn short_help_fits_a_screen() {
    let project = Project::empty();
    for command in ["-h", "run -h", "task -h"] {
        let help = project.ctx(command).ok().stdout;
        assert!(help.lines().count() <= 30, "{help}");
    }
    project.ctx("run -h").says("--max-cost").says("ctx run --help").never_says("--lease");
}

#[test]
fn an_error_in_the_settings_names_the_wrong_value() {
    let project = Project::with_tasks("");
    for (line, parts) in [
        ("test_changes = \"Review\"", ["`Review`", "`allow`"]),
        ("forge = \"gitlab\"", ["`gitlab`", "`gitea`"]),
        ("jobs = \"four\"", ["\"four\"", "jobs"]),
        ("timeout = \"soon\"", ["soon", "timeout"]),
    ] {
        project.write(".context/config.toml", line);
        project.ctx("status").says(parts[0]).says(parts[1]).never_says("the keys");
    }
}
