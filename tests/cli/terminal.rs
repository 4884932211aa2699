//! A real terminal, through a tmux server of the test's own.

use crate::support::*;

pub struct Terminal<'a>(&'a Project);

impl<'a> Terminal<'a> {
    pub fn open(project: &'a Project, columns: u32, line: &str) -> Self {
        let terminal = Terminal(project);
        terminal
            .tmux(&["new-session", "-d", "-x", &columns.to_string(), "-y", "60", "PS1='$ ' exec bash --norc"])
            .ok();
        terminal.keys(&[line, "Enter"]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> Ran {
        let mut command = self.0.command(find_program("tmux").unwrap());
        Ran::of(
            command
                .env("LANG", "C.UTF-8")
                .args(["-u", "-f", "/dev/null", "-S"])
                .arg(self.0.path("../tmux"))
                .args(arguments),
        )
    }

    pub fn keys(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat()).ok();
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        let mut screen = String::new();
        let appeared = eventually(|| {
            screen = self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]).ok().stdout;
            screen.contains(text)
        });
        assert!(appeared, "no {text:?} in:\n{screen}");
        screen
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn terminal_footer_survives_cjk_a_resize_and_ctrl_c() {
    for (columns, resized) in [(80, "40"), (40, "80")] {
        let title = "移行する：古いクライアントを新しいクライアントに置き換えて、すべての試験を通す";
        let agent =
            format!("echo $N > $N.txt; [ $N = 1 ] || {{ echo 'editing 日本語のファイル'; {HOLD}; }}; {CLAIM}");
        let project = Project::for_run(&format!("- [ ] first\n- [ ] {title}\n"), &agent);
        let terminal = Terminal::open(&project, columns, "ctx run --in-place --agent-cmd agent --gate true");
        let live = terminal.await_text("ago: editing");
        println!("{}", live.trim_end());
        assert!(live.contains("1/2") && live.contains("attempt 1: 移行する") && live.contains("done      first"));
        terminal.tmux(&["resize-window", "-x", resized]).ok();
        terminal.await_text("2s ago");
        terminal.keys(&["C-c"]);
        terminal.await_text("interrupted: ");
        terminal.keys(&["echo exit=$?", "Enter"]);
        let after = terminal.await_text("exit=130");
        println!("{}", after.trim_end());
        assert!(
            !after.contains("1/2")
                && !after.contains(" ago")
                && !after.contains("attempt 1:")
                && after.contains("done      first")
        );
        assert_eq!(terminal.tmux(&["display", "-p", "#{cursor_flag}"]).stdout, "1\n");
    }
}
