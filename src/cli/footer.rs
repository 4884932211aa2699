//! The few lines at the bottom of a terminal that show what a run is doing now.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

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
            rows: indicatif::MultiProgress::with_draw_target(ProgressDrawTarget::stdout_with_hz(10)),
            bars: Vec::new(),
        }
    }

    pub fn update(&mut self, summary: &Summary) {
        if summary.finish.is_some() || summary.start.run.is_empty() {
            return self.clear();
        }
        if self.bars.is_empty() {
            let bar = |template| {
                ProgressBar::new(1).with_style(
                    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
                )
            };
            self.bars = [TOP, BELOW, BELOW, BELOW].map(|template| self.rows.add(bar(template))).into();
        }
        let live = Live::of(summary);
        self.bars[0].set_length(summary.now.total as u64);
        self.bars[0].set_position(summary.now.finished as u64);
        for (bar, text) in self.bars.iter().zip([live.outlook, live.task, live.doing, live.spend]) {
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
