//! The person's settings, in a TOML file that they may also edit by hand. It is read when a setting
//! is needed, so a change has effect at once.

use agentmoot_host::{Home, file};
use agentmoot_protocol::ops::config::{self, ConfigGet, ConfigSet, Preset, Setting};
use agentmoot_protocol::{Code, Error, Result, Span, nearest};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml_edit::DocumentMut;

use crate::calls::Call;
use crate::chores::Chore;
use crate::state::State;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub agents: Agents,
    pub guard: Guard,
    pub history: History,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agents {
    pub listed_for: Span,
}

impl Default for Agents {
    fn default() -> Self {
        Self { listed_for: Span::days(7) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Guard {
    pub preset: Preset,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    #[serde(deserialize_with = "with_unit")]
    pub keep: Span,
}

impl Default for History {
    fn default() -> Self {
        Self { keep: Span::days(30) }
    }
}

/// A bare `90` is seconds elsewhere. Here it would mean days, and delete almost everything.
fn with_unit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    let text = String::deserialize(deserializer).ok().filter(|text| text.ends_with(char::is_alphabetic));
    text.ok_or_else(|| D::Error::custom("give it a unit, as in \"90d\""))?.parse().map_err(D::Error::custom)
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self> {
        let text = read(home)?;
        toml_edit::de::from_str(&text).map_err(|cause| broken(home, &text, cause.span(), cause.message()))
    }

    pub fn list(&self) -> Vec<Setting> {
        let all: [(_, &dyn ToString, _); 3] = [
            ("agents.listed_for", &self.agents.listed_for, "How long an offline agent stays in peers"),
            (
                "guard.preset",
                &self.guard.preset,
                "default, or bulk for load tests; this version has no rate limit for it to lift",
            ),
            ("history.keep", &self.history.keep, "How long messages are kept; unread direct mail always is"),
        ];
        all.map(|(key, value, doc)| Setting { key: key.into(), value: value.to_string(), doc: doc.into() }).into()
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
    settings.show(Some(key))
}
