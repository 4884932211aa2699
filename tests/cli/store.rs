use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::support::*;

#[test]
fn two_hundred_concurrent_adds_and_a_watcher_lose_nothing() {
    let project = Project::with_tasks("- [ ] first\n");
    project.write("../log", tag("complete", "first"));
    let mut running: Vec<_> = (0..200).map(|n| project.spawn(&format!("add task 'number {n}'"))).collect();
    running.insert(100, project.spawn("watch --once --log ../log"));
    running.into_iter().for_each(|process| _ = process.wait().ok());
    let states: HashSet<String> = project.states().into_iter().collect();
    assert_eq!((states.len(), project.states().len()), (201, 201));
    assert!(states.contains("first=done"));
    assert_eq!(project.git("status --porcelain"), format!(" M {TASKS}"));
}

#[test]
fn kill_9_never_damages_a_file_loses_an_update_or_doubles_one() {
    let project = Project::with_tasks("- [ ] mine\n");
    let mut seed = 1_u64;
    for round in 0..60 {
        let updates =
            (0..3).map(|n| tag("task", &format!("t{round}-{n}")) + &tag("learning", &format!("l{round}-{n}")));
        project.append("../log", &updates.collect::<String>());
        let victims = [project.spawn("watch --log ../log"), project.spawn(&format!("add decision d{round}"))];
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        std::thread::sleep(Duration::from_micros((seed >> 33) % 40_000));
        drop(victims);
        assert!(project.read(TASKS).starts_with("- [ ] mine\n") && project.read(TASKS).ends_with('\n'));
        assert!(project.read(DECISIONS).starts_with("# Decisions\n"));
    }
    project.sh("ctx watch --once --log ../log && ctx add decision last").ok();
    for (titles, expected) in [(project.titles("task"), 181), (project.titles("learning"), 180)] {
        assert_eq!((titles.len(), titles.iter().collect::<HashSet<_>>().len()), (expected, expected));
    }
    assert!(!project.git("status --porcelain").contains("??"));
}

#[test]
fn line_ends_bom_mode_and_links_are_kept() {
    let project = Project::with_tasks("");
    project.write("../real.md", "\u{feff}# T\r\n\r\n- [ ] one\r\n");
    project.sh("chmod 640 ../real.md && ln -sf ../../real.md .context/TASKS.md && ctx task note one x && ctx add task two").ok();
    let text = project.read("../real.md");
    assert!(text.starts_with("\u{feff}# T\r\n\r\n- [ ] one\r\n  - "));
    assert_eq!((text.matches('\n').count(), text.matches("\r\n").count()), (5, 5));
    assert!(project.path(TASKS).is_symlink());
    assert_eq!(project.path(TASKS).metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_file_that_cannot_be_written_or_read_is_left_as_it_is() {
    let project = Project::with_tasks(&"- [ ] filler to pass one block\n".repeat(100));
    let before = project.files();
    // A limit on file size fails the write just as a full disk does.
    project.sh("trap '' XFSZ; ulimit -f 1; ctx add task x").exits(1).says("cannot write").says("unchanged");
    project.sh("chmod 444 .context/TASKS.md; ctx add task x").exits(1).says("read-only");
    assert_eq!(project.files(), before);
    project.sh("chmod 644 .context/TASKS.md").ok();
    for bytes in [&b"- [ ] a\n- [ ] caf\xe9\n"[..], b"- [ ] a\n-\0 \0"] {
        project.write(TASKS, bytes);
        project.ctx("add task x").exits(1).says("TASKS.md:2: the file is not UTF-8");
        assert_eq!(std::fs::read(project.path(TASKS)).unwrap(), bytes);
    }
    std::fs::File::create(project.path(TASKS)).unwrap().set_len((64 << 20) + 1).unwrap();
    project.ctx("status").exits(1).says("64 MiB");
}

#[test]
fn an_editors_save_after_the_read_is_not_overwritten() {
    let project = Project::with_tasks("");
    // A named pipe holds ctx in its read of the file for as long as the editor needs.
    std::fs::remove_file(project.path(TASKS)).unwrap();
    Ran::of(project.command(find_program("mkfifo").unwrap()).arg(TASKS)).ok();
    let adding = project.spawn("add task ours");
    project.sh("exec 3>.context/TASKS.md; echo '- [ ] old' >&3; echo '- [ ] saved' >../new; mv ../new .context/TASKS.md").ok();
    adding.wait().ok();
    assert_eq!(project.states(), ["saved=open", "ours=open"]);
}
