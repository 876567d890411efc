use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Code, Error, limits};

/// Milliseconds since 1970. JSON shows it as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    /// Another machine's word for a time, within the years 1970 to 9000, where no sum with it overflows.
    pub fn clamped(self) -> Self {
        Self(self.0.clamp(0, 221_845_392_000_000))
    }

    /// This moment in the machine's time zone, by a `strftime` pattern.
    pub fn local(self, pattern: &str) -> String {
        self.exact().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(pattern).to_string()
    }

    fn exact(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or_default()
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(&format_args!("{:.3}", self.exact()))
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

/// A length of time, in milliseconds. It is written `90`, `90s`, `5m`, `2h` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(i64);

const UNITS: [(&str, i64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: i64) -> Self {
        Self(count)
    }

    pub const fn seconds(count: i64) -> Self {
        Self(count * 1000)
    }

    pub const fn days(count: i64) -> Self {
        Self::seconds(count * 86_400)
    }

    pub const fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    /// Only the largest unit, for ages: 200 s is `3m`.
    pub fn rough(self) -> Self {
        let unit = UNITS[..4].iter().map(|unit| unit.1).find(|unit| self.0 >= *unit);
        Self(unit.map_or(0, |unit| self.0 / unit * unit))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0.unsigned_abs())
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0 + span.0)
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0 - span.0)
    }
}

/// The time since an earlier moment; zero if it is not earlier.
impl Sub for Timestamp {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span((self.0 - earlier.0).max(0))
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = UNITS.iter().find(|known| known.0 == if unit.is_empty() { "s" } else { unit });
        let millis = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, count)| count * unit.1 as f64);
        let in_range = millis.filter(|millis| (0.0..=limits::SPAN.0 as f64).contains(millis));
        in_range.map(|millis| Self(millis.round() as i64)).ok_or_else(|| {
            Code::Usage.error(
                format!("{:?} is not a duration", crate::quote::start(text, 40)),
                format!("Write it like 90, 90s, 5m, 2h or 7d, up to {}.", limits::SPAN),
            )
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|unit| self.0 != 0 && self.0 % unit.1 == 0) {
            Some((unit, millis)) => write!(f, "{}{unit}", self.0 / millis),
            None => f.write_str("0s"),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected seconds, or a duration like \"5m\"")]
        enum Written {
            Seconds(f64),
            Text(String),
        }
        let text = match Written::deserialize(deserializer)? {
            Written::Seconds(seconds) => seconds.to_string(),
            Written::Text(text) => text,
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "number" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_and_print() {
        for (written, shown) in [("90", "90s"), ("0", "0s"), ("1.5", "1500ms"), ("120s", "2m"), ("48h", "2d")] {
            assert_eq!(written.parse::<Span>().unwrap().to_string(), shown);
        }
        assert_eq!(Span::seconds(200).rough().to_string(), "3m");
    }

    #[test]
    fn absurd_durations_are_refused() {
        for bad in ["", "m", "-1", "5x", "NaN", "inf", "1e99", "99999999999999999999d"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }
}
