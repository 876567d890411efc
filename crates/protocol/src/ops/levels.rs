//! What the person lets their agents do about mail.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};
use crate::{Level, Name, Target};

pub(super) const ALL: &[Entry] = &[Entry::of::<PermSet>(), Entry::of::<PermShow>()];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct PermSet {
    /// With no scope it is for other people: in the team that --mesh names, or else in all
    #[arg(value_enum, required_unless_present = "clear")]
    pub level: Option<Level>,
    /// For one channel or group, whoever writes
    #[arg(long, group = "scope")]
    pub channel: Option<Target>,
    /// For one user and their agents, wherever they write
    #[arg(long, group = "scope")]
    pub user: Option<Name>,
    /// For other people's mail that is not in a channel
    #[arg(long, group = "scope")]
    #[serde(default)]
    pub direct: bool,
    /// Remove this scope's level, so that the next wider one holds
    #[arg(long, conflicts_with = "level")]
    #[serde(default)]
    pub clear: bool,
}

impl Operation for PermSet {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "perm.set",
        "Set what your agents may do about mail, with effect at once",
        "perm set converse --user sam",
    )
    .changes(Effect::Mesh);
    type Output = Levels;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct PermShow {}

impl Operation for PermShow {
    const SPEC: Spec = Spec::new(Site::Daemon, "perm.show", "Show your levels, the most specific first", "perm show");
    type Output = Levels;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Levels {
    /// The most specific first. The last is the default for other people.
    pub levels: Vec<LevelRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LevelRow {
    /// `user`, `channel`, `direct`, `mesh` or `default`.
    pub scope: String,
    pub mesh: Option<Name>,
    /// Of the user or the channel.
    pub name: Option<String>,
    pub level: Level,
}

impl Render for Levels {
    fn render(&self, page: &mut Page) {
        page.table(self.levels.iter().map(|row| {
            let scope = format!("{} {}", row.scope, row.name.as_deref().unwrap_or_default());
            let mesh = row.mesh.as_ref().map(|mesh| format!("in {mesh}")).unwrap_or_default();
            [scope, mesh, row.level.to_string(), row.level.meaning().into()]
        }));
    }
}
