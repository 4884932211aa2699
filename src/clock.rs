//! Time. chrono is no longer maintained, so no other module names it.

use std::time::Duration;

use chrono::{DateTime, Local, NaiveDate, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A moment on the wall clock, in milliseconds since 1970. Stored as RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    pub fn now() -> Time {
        Time::from(std::time::SystemTime::now())
    }

    pub fn from_unix(seconds: i64) -> Time {
        Time(seconds.saturating_mul(1000))
    }

    /// Local midnight of the `YYYY-MM-DD` that `text` starts with.
    pub fn from_date(text: &str) -> Option<Time> {
        let date = NaiveDate::parse_from_str(text.get(..10)?, "%Y-%m-%d").ok()?;
        Some(Time(date.and_hms_opt(0, 0, 0)?.and_local_timezone(Local).earliest()?.timestamp_millis()))
    }

    pub fn from_rfc3339(text: &str) -> Option<Time> {
        DateTime::parse_from_rfc3339(text).ok().map(|time| Time(time.timestamp_millis()))
    }

    pub fn plus(self, span: Duration) -> Time {
        Time(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// `2026-03-01-091500` in local time, the Go tool's form.
    pub fn stamp(self) -> String {
        self.local("%Y-%m-%d-%H%M%S")
    }

    pub fn date(self) -> String {
        self.local("%Y-%m-%d")
    }

    pub fn minute(self) -> String {
        self.local("%Y-%m-%d %H:%M")
    }

    /// The time of day, with the date when that is not today.
    pub fn brief(self) -> String {
        if self.date() == Time::now().date() { self.local("%H:%M:%S") } else { self.minute() }
    }

    pub fn rfc3339(self) -> String {
        self.utc().to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    fn utc(self) -> DateTime<Utc> {
        const END_OF_YEAR_9998: i64 = 253_370_764_799_000;
        DateTime::from_timestamp_millis(self.0.clamp(0, END_OF_YEAR_9998)).unwrap_or_default()
    }

    fn local(self, format: &str) -> String {
        self.utc().with_timezone(&Local).format(format).to_string()
    }
}

impl From<std::time::SystemTime> for Time {
    fn from(time: std::time::SystemTime) -> Time {
        Time(0).plus(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.rfc3339())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        let time = DateTime::parse_from_rfc3339(&String::deserialize(deserializer)?);
        time.map(|time| Time(time.timestamp_millis())).map_err(serde::de::Error::custom)
    }
}

/// `90s`, `10m`, `1h 30m`, `7d`.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
    match humantime::parse_duration(text.trim()) {
        Ok(span) if span.is_zero() => Err("the time must be more than zero".into()),
        Ok(span) if span > LONGEST => Err("the time must be at most ten years".into()),
        Ok(span) => Ok(span),
        Err(_) => Err(format!("`{text}` is not a length of time; write a number and a unit, as in 90s, 10m or 2h")),
    }
}

/// At most two units: `0.4s`, `12s`, `3m 05s`, `2h 10m`, `7d`.
pub fn span(span: Duration) -> String {
    let seconds = span.as_secs();
    let two_units = |large: u64, large_unit: char, small: u64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small:02}{small_unit}"),
    };
    match seconds {
        0..10 if span.subsec_millis() > 0 => format!("{:.1}s", span.as_secs_f64()),
        0..60 => format!("{seconds}s"),
        60..3600 => two_units(seconds / 60, 'm', seconds % 60, 's'),
        3600..86_400 => two_units(seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        _ => two_units(seconds / 86_400, 'd', seconds % 86_400 / 3600, 'h'),
    }
}

pub fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

/// For ids and for spreading out retries; not for secrets.
pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}
