//! What a live run is doing, in the words that the footer and `ctx status` share.

use std::time::Duration;

use crate::clock::{self, Time};
use crate::journal::spend::dollars;
use crate::journal::summary::Summary;
use crate::journal::{Phase, name_of};
use crate::text::excerpt;

pub struct Live {
    pub outlook: String,
    pub task: String,
    pub doing: String,
    pub spend: String,
}

impl Live {
    pub fn of(summary: &Summary) -> Live {
        let now = &summary.now;
        let limits = &summary.start.limits;
        let span = |span: Duration| clock::span(Duration::from_secs(span.as_secs()));
        let left = summary
            .time_left()
            .filter(|left| left.as_secs() > 0)
            .map(|left| format!(", about {} left", span(left)));
        let doing = match (now.phase, now.until, now.last_action.as_ref().zip(now.last_action_at)) {
            (Some(Phase::Waiting), Some(until), _) => format!("waiting until {}", until.brief()),
            (Some(phase @ (Phase::Agent | Phase::Judge)), _, Some((action, at))) => {
                format!("{}, {} ago: {}", name_of(&phase), span(Time::now().since(at)), excerpt(action, 200))
            }
            (None | Some(Phase::Between), ..) => "between iterations".into(),
            (Some(phase), ..) => {
                format!("{}, for {}", name_of(&phase), span(Time::now().since(summary.last_event)))
            }
        };
        let mut spend = summary.spend;
        spend.known = summary.usage_since_start.plus(now.usage);
        let since = if summary.start.resumed { " since resuming" } else { "" };
        let budget = limits.max_cost.map(|most| format!(" of {}", dollars(most))).unwrap_or_default();
        let most_tokens = limits.max_tokens.map(|most| format!(" of {most}")).unwrap_or_default();
        let tokens = spend.known.tokens.map(|tokens| format!(", {tokens}{most_tokens} tokens")).unwrap_or_default();
        Live {
            outlook: format!("{}{}", span(summary.duration()), left.unwrap_or_default()),
            task: now
                .task
                .as_ref()
                .map_or("no task yet".into(), |title| format!("attempt {}: {}", now.attempt, excerpt(title, 200))),
            doing,
            spend: format!("cost {}{budget}{tokens}{since}", spend.cost()),
        }
    }
}
