//! Durations as a file spells them, and the one clock that every sample is read from.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

/// A duration such as `50ms`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Span, Self::Err> {
        let advice = "write a number and a unit, as in \"50ms\" or \"10s\"";
        humantime::parse_duration(text.trim()).map(Span).map_err(|_| advice)
    }
}

impl TryFrom<toml::Value> for Span {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Span, Self::Error> {
        value.as_str().unwrap_or_default().parse()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}

impl From<Span> for String {
    fn from(span: Span) -> String {
        span.to_string()
    }
}

/// A duration, or `off`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct Period(pub Option<Span>);

impl TryFrom<toml::Value> for Period {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Period, String> {
        if value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("off")) {
            return Ok(Period(None));
        }
        let span = Span::try_from(value).map_err(|advice| format!("{advice}, or \"off\""))?;
        Ok(Period(Some(span).filter(|span| !span.0.is_zero())))
    }
}

impl From<Period> for String {
    fn from(period: Period) -> String {
        period.0.map_or("off".into(), Into::into)
    }
}

/// Milliseconds: a length of time, or a moment counted from the start of a run.
pub type Millis = f64;

pub fn millis(duration: Duration) -> Millis {
    duration.as_micros() as f64 / 1e3
}

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now())
    }

    pub fn now(self) -> Millis {
        millis(self.0.elapsed())
    }

    pub async fn until(self, moment: Duration) {
        // The timer rounds up, even for a moment that has passed.
        if self.0.elapsed() < moment {
            sleep_until(self.0 + moment).await;
        } else {
            tokio::task::coop::consume_budget().await;
        }
    }
}
