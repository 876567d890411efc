//! Administering a channel. Its creator may, and so may a team's admins.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};
use crate::{Address, Name, Target, Visibility};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<ChannelRename>(),
    Entry::of::<ChannelDelete>(),
    Entry::of::<ChannelVisibility>(),
    Entry::of::<AclAdd>(),
    Entry::of::<AclRemove>(),
    Entry::of::<Kick>(),
    Entry::of::<Ban>(),
    Entry::of::<Unban>(),
];

const fn spec(site: Site, name: &'static str, doc: &'static str, example: &'static str) -> Spec {
    Spec::new(site, name, doc, example).in_admin_toolset().changes(Effect::Mesh)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Amended {
    /// As it is called now.
    pub channel: Target,
    pub change: String,
}

impl Render for Amended {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("{}: {}", self.channel, self.change));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelRename {
    /// The channel as it is called now
    pub channel: Target,
    /// Its new name
    pub name: Target,
}

impl Operation for ChannelRename {
    const SPEC: Spec = spec(
        Site::Hub,
        "channel.rename",
        "Rename a channel, keeping its members and history",
        "channel rename build ci",
    );
    type Output = Amended;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelDelete {
    /// The channel
    pub channel: Target,
}

impl Operation for ChannelDelete {
    const SPEC: Spec = spec(
        Site::Hub,
        "channel.delete",
        "Delete a channel and free its name; unread mail stays",
        "channel delete build",
    )
    .destructive();
    type Output = Amended;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelVisibility {
    /// A team's channel
    pub channel: Target,
    /// Made private, it keeps those who are in it as its readers
    #[arg(value_enum)]
    pub visibility: Visibility,
}

impl Operation for ChannelVisibility {
    const SPEC: Spec = spec(
        Site::Daemon,
        "channel.visibility",
        "Make a channel public, unlisted or private, from now on",
        "channel visibility build private",
    );
    type Output = Amended;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Kick {
    /// The channel
    #[arg(long)]
    pub channel: Target,
    /// An agent, or a user with all their agents
    pub member: Address,
}

impl Operation for Kick {
    const SPEC: Spec =
        spec(Site::Hub, "kick", "Take someone out of a channel; they may join again", "kick --channel build api")
            .destructive();
    type Output = Amended;
}

/// Declares an operation on one user's rights to one channel.
macro_rules! on_user {
    ($($type:ident: $spec:expr;)*) => {$(
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
        pub struct $type {
            /// A team's channel
            #[arg(long)]
            pub channel: Target,
            /// A user, with all their machines and agents
            pub user: Name,
        }

        impl Operation for $type {
            const SPEC: Spec = $spec;
            type Output = Amended;
        }
    )*};
}

on_user! {
    AclAdd: spec(Site::Daemon, "acl.add", "Let a user read a private channel, from now on", "acl add --channel plans sam");
    AclRemove: spec(Site::Daemon, "acl.remove", "Shut a user out of a private channel", "acl remove --channel plans sam")
        .destructive();
    Ban: spec(Site::Daemon, "ban", "Take a user out of a channel, and keep them out", "ban --channel build sam")
        .destructive();
    Unban: spec(Site::Daemon, "unban", "Let a banned user back into a channel", "unban --channel build sam");
}
