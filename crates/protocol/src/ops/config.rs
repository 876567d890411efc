//! The person's settings.

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};

pub(super) const ALL: &[Entry] = &[Entry::of::<ConfigGet>(), Entry::of::<ConfigSet>()];

/// How strict the guards are: `bulk` lifts their limits, for pipelines and load tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Preset {
    #[default]
    Default,
    Bulk,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ConfigGet {
    /// One setting; without it, all
    pub key: Option<String>,
}

impl Operation for ConfigGet {
    const SPEC: Spec = Spec::new(Site::Daemon, "config.get", "Show settings", "config get history.keep");
    type Output = Settings;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ConfigSet {
    /// The setting; `moot config get` lists them
    pub key: String,
    /// Its new value
    pub value: String,
}

impl Operation for ConfigSet {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "config.set", "Change a setting, with effect at once", "config set history.keep 90d")
            .changes(Effect::Host);
    type Output = Settings;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The value, when one setting was named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub settings: Vec<Setting>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub doc: String,
}

impl Render for Settings {
    fn render(&self, page: &mut Page) {
        match &self.value {
            Some(value) => page.line(value),
            None => page.table(self.settings.iter().map(|one| [one.key.clone(), one.value.clone(), one.doc.clone()])),
        }
    }
}
