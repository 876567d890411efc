//! The person's settings, in a TOML file that they may also edit by hand. The daemon looks at the
//! file's times once a round, so a change has effect at once.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fmt, fs};

use agentmoot_host::{Home, file};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::config::{self, ConfigGet, ConfigSet, Preset, Setting};
use agentmoot_protocol::{Code, Error, Result, Span, limits, nearest};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml_edit::DocumentMut;

use crate::calls::Call;
use crate::chores::Chore;
use crate::state::State;

/// Each setting is declared once: its meaning, its type, its default, and what `bulk` makes of it.
macro_rules! settings {
    ($($section:ident: $Section:ident {$(
        #[doc = $doc:literal] $(#[serde $serde:tt])? $name:ident: $Type:ty = $default:expr $(, bulk $bulk:expr)?;
    )*})*) => {
        #[derive(Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            $(pub $section: $Section,)*
        }

        $(
            #[derive(Debug, Deserialize)]
            #[serde(default, deny_unknown_fields)]
            pub struct $Section {
                $(#[doc = $doc] $(#[serde $serde])? pub $name: $Type,)*
            }

            impl Default for $Section {
                fn default() -> Self {
                    Self { $($name: $default,)* }
                }
            }
        )*

        impl Settings {
            pub fn list(&self) -> Vec<Setting> {
                vec![$($(Setting {
                    key: concat!(stringify!($section), ".", stringify!($name)).into(),
                    value: self.$section.$name.to_string(),
                    doc: $doc.trim().into(),
                },)*)*]
            }

            fn with_preset(mut self) -> Self {
                if self.guard.preset == Preset::Bulk {
                    $($($(self.$section.$name = $bulk;)?)*)*
                }
                self
            }
        }
    };
}

settings! {
    agents: Agents {
        /// How long an offline agent stays in peers
        listed_for: Span = Span::days(7);
    }
    audit: Audit {
        /// How long entries of the audit trail are kept
        #[serde(deserialize_with = "with_unit")]
        keep: Span = Span::days(90);
    }
    guard: Guard {
        /// default, or bulk, which lifts every limit under guard and wakes, for pipelines and load tests
        preset: Preset = Preset::Default;
        /// Messages a minute from one sender to one address
        pair_rate: Limit = Limit::of(60), bulk Limit::OFF;
        /// Messages a minute from one sender
        sender_rate: Limit = Limit::of(180), bulk Limit::OFF;
        /// Messages a minute from this machine
        machine_rate: Limit = Limit::of(600), bulk Limit::OFF;
        /// How long the same text from one sender to one address is refused
        duplicate_window: Span = Span::seconds(10), bulk Span::ZERO;
        /// Direct messages that may wait for one recipient, neither pushed nor read
        backlog: Limit = Limit::of(1000), bulk Limit::OFF;
        /// The size of those, in MiB
        backlog_mib: Limit = Limit::of(64), bulk Limit::OFF;
        /// Agents that may relay something, one to the next
        chain: Limit = Limit::of(8), bulk Limit::OFF;
        /// How long after reading mail an agent's messages count as relaying it
        chain_window: Span = Span::seconds(1800);
        /// Refusals after which a sender's next ones are answered slowly
        slow_after: Limit = Limit::of(10), bulk Limit::OFF;
    }
    wakes: Wakes {
        /// Times that an agent may answer another and be woken by it again, with no word from the person
        loop_exchanges: Limit = Limit::of(30), bulk Limit::OFF;
        /// The time in which those are counted, up to a day
        loop_window: Span = Span::seconds(600);
        /// Wakes of one agent in an hour
        hourly: Limit = Limit::of(60), bulk Limit::OFF;
        /// Wakes of all this machine's agents in a day
        daily: Limit = Limit::of(400), bulk Limit::OFF;
    }
    history: History {
        /// How long messages are kept; unread direct mail always is
        #[serde(deserialize_with = "with_unit")]
        keep: Span = Span::days(30);
    }
    notify: Notify {
        /// auto for a desktop notification, off, or a program that takes a title and a body
        command: String = "auto".into();
    }
}

/// A bare `90` is seconds elsewhere. Here it would mean days, and delete almost everything.
fn with_unit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    let text = String::deserialize(deserializer).ok().filter(|text| text.ends_with(char::is_alphabetic));
    text.ok_or_else(|| D::Error::custom("give it a unit, as in \"90d\""))?.parse().map_err(D::Error::custom)
}

/// How many of something are allowed: a number from 1, or `off`.
#[derive(Clone, Copy, Debug)]
pub struct Limit(Option<usize>);

impl Limit {
    pub const OFF: Self = Self(None);

    pub const fn of(most: usize) -> Self {
        Self(Some(most))
    }

    pub fn is_on(self) -> bool {
        self.0.is_some()
    }

    /// By how much a count is over it.
    pub fn excess(self, count: usize) -> usize {
        self.0.map_or(0, |most| count.saturating_sub(most))
    }

    /// The item with which it is used up, if there are that many.
    pub fn last_allowed<T>(self, mut items: impl Iterator<Item = T>) -> Option<T> {
        items.nth(self.0? - 1)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(most) => most.fmt(f),
            None => f.write_str("off"),
        }
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Number(usize),
            Text(String),
        }
        let most = match Written::deserialize(deserializer) {
            Ok(Written::Text(text)) if text == "off" => return Ok(Self::OFF),
            Ok(Written::Text(text)) => text.parse().ok(),
            Ok(Written::Number(most)) => Some(most),
            Err(_) => None,
        };
        let most = most.filter(|most| (1..=limits::GUARDED).contains(most));
        most.map(Self::of)
            .ok_or_else(|| D::Error::custom(format!("give a number from 1 to {}, or \"off\"", limits::GUARDED)))
    }
}

/// Tells when the settings file has changed, without reading it.
pub struct Watch {
    path: PathBuf,
    /// Its inode, size and time of change, when it was last there.
    seen: Option<(u64, u64, i64, i64)>,
}

impl Watch {
    pub fn new(home: &Home) -> Self {
        Self { path: home.config(), seen: None }
    }

    fn has_changed(&mut self) -> bool {
        let now = fs::metadata(&self.path).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        std::mem::replace(&mut self.seen, now) != now
    }
}

impl State {
    /// While the file is broken, the last settings that could be read stay in force.
    pub fn refresh_settings(&mut self) {
        if self.settings_file.has_changed() {
            match Settings::load(&self.home) {
                Ok(settings) => self.adopt(settings),
                Err(error) => tracing::warn!(%error, "the settings were not taken up"),
            }
        }
    }

    fn adopt(&mut self, settings: Settings) {
        self.settings = settings.with_preset();
        // Mail may have waited for a limit that is now lifted.
        self.touched.extend(self.agents.keys());
        self.stirred = true;
    }
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self> {
        let text = read(home)?;
        toml_edit::de::from_str(&text).map_err(|cause| broken(home, &text, cause.span(), cause.message()))
    }

    fn show(&self, key: Option<&str>) -> Result<config::Settings> {
        let mut settings = self.list();
        let Some(key) = key else { return Ok(config::Settings { value: None, settings }) };
        let guess =
            nearest(key, &settings, |setting| &setting.key).map(|close| format!("Did you mean {}? ", close.key));
        settings.retain(|setting| setting.key == key);
        match settings.first() {
            Some(setting) => Ok(config::Settings { value: Some(setting.value.clone()), settings }),
            None => Err(Code::NotFound.error(
                format!("no setting named {key:?}"),
                format!("{}`moot config get` lists them.", guess.unwrap_or_default()),
            )),
        }
    }
}

fn read(home: &Home) -> Result<String> {
    let text = file::read(&home.config()).map_err(|error| Error { code: Code::InvalidConfig, ..error })?;
    Ok(text.unwrap_or_default())
}

fn broken(home: &Home, text: &str, place: Option<std::ops::Range<usize>>, problem: &str) -> Error {
    let line = 1 + text.bytes().take(place.map_or(0, |place| place.start)).filter(|byte| *byte == b'\n').count();
    Code::InvalidConfig.error(
        format!("{}, line {line}: {}", home.config().display(), problem.trim_end_matches(['.', '\n'])),
        "Mend that line, or delete the file to return to the defaults.",
    )
}

pub(crate) fn get(state: &mut State, _: &mut Call, op: &ConfigGet) -> Result<config::Settings> {
    Settings::load(&state.home)?.show(op.key.as_deref())
}

pub(crate) fn set(state: &mut State, _: &mut Call, ConfigSet { key, value }: &ConfigSet) -> Result<config::Settings> {
    let home = &state.home;
    Settings::default().show(Some(key))?;
    let (section, name) = key.split_once('.').ok_or_else(|| Error::internal("a setting has no section"))?;
    let with_value = |mut document: DocumentMut| {
        if let Some(section) = document.entry(section).or_insert_with(toml_edit::table).as_table_like_mut() {
            let mut new = toml_edit::Value::from(value);
            let old = section.entry(name).or_insert(toml_edit::Item::None);
            if let Some(comments) = old.as_value().map(toml_edit::Value::decor) {
                *new.decor_mut() = comments.clone();
            }
            *old = new.into();
        }
        document.to_string()
    };
    if let Err(cause) = toml_edit::de::from_str::<Settings>(&with_value(DocumentMut::new())) {
        return Err(Code::InvalidInput.error(
            format!("{key}: {}", cause.message().trim_end_matches('.')),
            "`moot config get` explains each setting.",
        ));
    }
    let old = read(home)?;
    let new = with_value(
        old.parse().map_err(|cause: toml_edit::TomlError| broken(home, &old, cause.span(), cause.message()))?,
    );
    let settings: Settings =
        toml_edit::de::from_str(&new).map_err(|cause| broken(home, &new, cause.span(), cause.message()))?;
    file::replace(&home.config(), &new)?;
    state.chores.plan(Chore::Prune, state.now);
    state.chores.plan(Chore::PruneAudit, state.now);
    state.audit_soon(Note::new(AuditKind::Setting, state.actor(state.person), key, value));
    let shown = settings.show(Some(key));
    state.adopt(settings);
    shown
}
