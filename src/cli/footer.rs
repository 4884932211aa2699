//! The few lines at the bottom of a terminal that show what a run is doing now.

use std::io;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};

use crate::journal::summary::Summary;
use crate::report::live::Live;

/// `wide_msg` cuts each line to the terminal's width, in columns, so that nothing wraps.
const TOP: &str = "{bar:12} {pos}/{len} {wide_msg}";
const BELOW: &str = "{wide_msg}";

pub struct Footer {
    rows: indicatif::MultiProgress,
    /// Empty while no run is going on.
    bars: Vec<ProgressBar>,
}

impl Footer {
    pub fn new() -> Footer {
        Footer {
            rows: indicatif::MultiProgress::with_draw_target(ProgressDrawTarget::term_like_with_hz(
                Box::new(Screen::default()),
                10,
            )),
            bars: Vec::new(),
        }
    }

    pub fn update(&mut self, summary: &Summary) {
        if summary.finish.is_some() || summary.start.run.is_empty() {
            return self.clear();
        }
        // Half of the screen stays free for what has happened.
        let height = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_row));
        let live = Live::of(summary, (height / 2).saturating_sub(3).max(4));
        if self.bars.len() != live.lines.len() + 1 {
            self.clear();
            let bar = |template| {
                ProgressBar::new(1).with_style(
                    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
                )
            };
            let templates = [TOP].into_iter().chain(live.lines.iter().map(|_| BELOW));
            self.bars = templates.map(|template| self.rows.add(bar(template))).collect();
        }
        self.bars[0].set_length(summary.progress.1 as u64);
        self.bars[0].set_position(summary.progress.0 as u64);
        for (bar, text) in self.bars.iter().zip([live.outlook].into_iter().chain(live.lines)) {
            bar.set_message(text);
        }
    }

    pub fn above(&mut self, print: impl FnOnce()) {
        self.rows.suspend(print);
    }

    fn clear(&mut self) {
        self.bars.drain(..).for_each(|bar| bar.finish_and_clear());
        _ = self.rows.clear();
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Draws with the cursor parked at the footer's top. A terminal that is made narrower wraps the old rows
/// anew, so counting rows upwards, as indicatif does by itself, would leave some of them behind.
#[derive(Debug, Default)]
struct Screen {
    rows: Mutex<Vec<String>>,
}

/// The moves that parking the cursor makes needless.
macro_rules! ignore_moves {
    ($($name:ident),*) => { $(fn $name(&self, _: usize) -> io::Result<()> { Ok(()) })* };
}

impl TermLike for Screen {
    ignore_moves!(move_cursor_up, move_cursor_down, move_cursor_right, move_cursor_left);

    /// One column less than there are, so that a full row does not wrap.
    fn width(&self) -> u16 {
        rustix::termios::tcgetwinsize(io::stdout())
            .ok()
            .map(|size| size.ws_col)
            .filter(|columns| *columns > 1)
            .unwrap_or(80)
            - 1
    }

    /// `Footer::update` keeps the rows within the screen.
    fn height(&self) -> u16 {
        u16::MAX
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        if !text.trim().is_empty()
            && let Ok(mut rows) = self.rows.lock()
        {
            rows.push(text.trim_end().to_owned());
        }
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        let rows = self.rows.lock().map(|mut rows| std::mem::take(&mut *rows)).unwrap_or_default();
        let back_up = "\x1b[A".repeat(rows.len().saturating_sub(1));
        // Wrapping is off while it draws: a terminal can become narrower a moment before it says so.
        super::out::bytes(format!("\r\x1b[K\x1b[J\x1b[?7l{}\x1b[?7h{back_up}\r", rows.join("\r\n")).as_bytes());
        Ok(())
    }
}
