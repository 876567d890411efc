use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Address, Id, Kind, Message, Mode, Relay, Seq};
use serde::{Deserialize, Serialize};

use crate::RoomKind;

/// Something that happened in a mesh: the body of one log entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every event is a post")]
pub enum Event {
    Posted(Post),
    /// The text of the post at this entry was erased.
    Retracted {
        post: Seq,
    },
    /// This also makes the member's own room, and its seat there.
    Added {
        address: Address,
        kind: Kind,
        project: Option<Project>,
    },
    Renamed {
        member: MemberId,
        address: Address,
    },
    Moved {
        member: MemberId,
        project: Project,
    },
    Removed {
        member: MemberId,
    },
    Opened {
        kind: RoomKind,
        name: String,
        topic: Option<String>,
    },
    Retitled {
        room: RoomId,
        name: String,
    },
    Closed {
        room: RoomId,
    },
    Joined {
        member: MemberId,
        room: RoomId,
        role: Option<String>,
    },
    Recast {
        member: MemberId,
        seat: SeatId,
        role: Option<String>,
    },
    Left {
        member: MemberId,
        seat: SeatId,
    },
}

/// A message and the rooms that it went to. It is stored once, however many read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub sender: MemberId,
    /// One for each of the message's destinations, in the same order.
    pub rooms: Vec<RoomId>,
    pub message: Message,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The agents that it has come through, its sender last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<Relay>,
    /// For a reply: the message that began the thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Id>,
    /// That of the agent that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

impl Post {
    pub fn new(sender: MemberId, rooms: Vec<RoomId>, message: Message) -> Self {
        Self { sender, rooms, message, origin: None, chain: Vec::new(), thread: None, mode: None }
    }
}

/// What a machine keeps with its copy of a team's post.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The team, and the post's entry in that team's log.
    pub entry: Seq,
    /// For each room: its recipients on other machines, if the post is of this machine's user.
    pub elsewhere: Vec<Vec<MemberId>>,
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Seq);

        crate::sql_integer!($name, |id| id.0.0, |number| Some($name(Seq(number))));
    )*};
}

// An id is the number of the entry that made the thing, so it is never used twice.
ids! {
    /// A person or an agent. It stays the same through a rename.
    MemberId,
    /// Somewhere that messages go: a member's own room, a channel, a group or a project.
    RoomId,
    /// One stay of a member in a room.
    SeatId,
}

impl MemberId {
    /// Where its direct mail goes.
    pub fn room(self) -> RoomId {
        RoomId(self.0)
    }
}
