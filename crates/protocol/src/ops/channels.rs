//! Channels and groups.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Level, Result, Target, Visibility, quote};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<ChannelCreate>(),
    Entry::of::<ChannelJoin>(),
    Entry::of::<ChannelLeave>(),
    Entry::of::<ChannelList>(),
    Entry::of::<Who>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelCreate {
    /// The channel's name, with or without #
    pub name: Target,
    /// What it is for
    #[arg(long)]
    pub topic: Option<String>,
    /// In a team: unlisted is left out of lists; private is sealed, and for its readers alone
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub visibility: Visibility,
}

impl Operation for ChannelCreate {
    const SPEC: Spec = Spec::new(
        Site::Hub,
        "channel.create",
        "Create a channel; an agent that does so joins it",
        "channel create build --topic \"CI and releases\"",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Created;

    fn check(&self) -> Result<()> {
        super::check_label("topic", self.topic.as_deref())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Created {
    pub channel: Target,
    pub joined: bool,
}

impl Render for Created {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("created {}{}", if self.joined { "and joined " } else { "" }, self.channel));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelJoin {
    /// A #channel or an @group
    pub channel: Target,
    /// What you may do about its mail
    #[arg(long, value_enum)]
    pub level: Option<Level>,
    /// Your role in it, in your own words
    #[arg(long)]
    pub role: Option<String>,
    /// Be woken only by @your-name and by replies to you
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub mentions: Option<bool>,
}

impl Operation for ChannelJoin {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "channel.join",
        "Join a channel or group to get its mail",
        "--as api channel join @reviewers --role security",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Joined;

    fn check(&self) -> Result<()> {
        super::check_label("role", self.role.as_deref())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Joined {
    pub channel: Target,
    pub level: Level,
    /// Only a mention wakes.
    pub mentions: bool,
    pub members: usize,
    /// The approval that waits, if a higher level was asked for than the person allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<crate::Id>,
    pub topic: Option<String>,
}

impl Render for Joined {
    fn render(&self, page: &mut Page) {
        let topic = self.topic.as_deref().map(|topic| format!(", topic {:?}", quote::label(topic))).unwrap_or_default();
        let (members, waking) =
            (count(self.members, "member"), if self.mentions { "; only a mention wakes" } else { "" });
        page.line(format_args!("joined {} at level {} ({members}{topic}){waking}", self.channel, self.level));
        if let Some(id) = self.approval {
            page.line(format_args!(
                "A higher level waits for your person's approval, as {id}. Their answer comes as mail."
            ));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelLeave {
    /// A #channel or an @group
    pub channel: Target,
}

impl Operation for ChannelLeave {
    const SPEC: Spec = Spec::new(Site::Hub, "channel.leave", "Leave a channel or group", "channel leave build")
        .for_agents()
        .changes(Effect::Mesh);
    type Output = Left;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Left {
    pub channel: Target,
}

impl Render for Left {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("left {}", self.channel));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct ChannelList {}

impl Operation for ChannelList {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "channel.list", "List the channels and groups, with their members", "channel list")
            .for_agents();
    type Output = Channels;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Channels {
    pub channels: Vec<Listing>,
    pub groups: Vec<Listing>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub name: crate::Name,
    pub address: Target,
    pub topic: Option<String>,
    pub visibility: Visibility,
    pub members: Vec<Seated>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Seated {
    pub address: crate::Address,
    pub role: Option<String>,
    pub status: crate::Status,
}

/// A name with its role, as in `api (lead)`.
pub(super) fn with_role(name: impl std::fmt::Display, role: Option<&str>) -> String {
    role.map_or_else(|| name.to_string(), |role| format!("{name} ({})", quote::label(role)))
}

impl Render for Channels {
    fn render(&self, page: &mut Page) {
        if self.channels.is_empty() && self.groups.is_empty() {
            page.aside("No channels or groups yet. `moot channel create NAME` makes one.");
        }
        page.table(self.channels.iter().chain(&self.groups).map(|listing| {
            let members: Vec<_> =
                listing.members.iter().map(|member| with_role(member.address.name(), member.role.as_deref())).collect();
            let members = if members.is_empty() { "no members".into() } else { members.join(", ") };
            let [address, visibility, topic] = listing.head();
            [address, visibility, topic, members]
        }));
    }
}

impl Listing {
    fn head(&self) -> [String; 3] {
        [
            self.address.to_string(),
            if self.visibility == Visibility::Public { String::new() } else { self.visibility.to_string() },
            self.topic.as_deref().map(|topic| format!("{:?}", quote::label(topic))).unwrap_or_default(),
        ]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Who {
    /// A #channel or an @group
    pub channel: Target,
}

impl Operation for Who {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "who", "Show who is in a channel, who may read it and who is banned", "who build")
            .for_agents();
    type Output = Attendance;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attendance {
    #[serde(flatten)]
    pub listing: Listing,
    pub creator: Option<crate::Name>,
    /// For a private channel.
    pub readers: Option<Vec<crate::Name>>,
    pub banned: Vec<crate::Name>,
}

impl Render for Attendance {
    fn render(&self, page: &mut Page) {
        page.table([self.listing.head()]);
        let members = self.listing.members.iter();
        page.table(
            members.map(|one| [format!("  {}", with_role(&one.address, one.role.as_deref())), one.status.to_string()]),
        );
        let readers = self.readers.as_deref().unwrap_or_default();
        for (what, users) in [("Created by", self.creator.as_slice()), ("May read", readers), ("Banned", &self.banned)]
        {
            if !users.is_empty() {
                page.line(format_args!("{what}: {}", super::teams::join(users)));
            }
        }
    }
}
