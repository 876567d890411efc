//! The frames between a front and its daemon, on a Unix socket.
//!
//! A frame is a 32-bit big-endian length and that many bytes of MessagePack with named fields.
//!
//! 1. The front sends [`Request::Hello`], and may send more without waiting.
//! 2. The daemon answers [`Response::Welcome`], or refuses and closes.
//! 3. Each numbered request gets one `Done` or `Failed`, in any order. Changes run in the order sent.
//! 4. Mail in an answer is only lent. The front sends `Read` once it has written the mail out; after
//!    a `Cancel`, or if the connection ends first, the mail is unread again.
//! 5. After a lost connection the front says hello again and repeats every unanswered request. Their
//!    keys make that safe.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::hook::{Facts, Hook};
use crate::prompt::Prompt;
use crate::render::Reader;
use crate::{Activity, Address, Code, Error, Id, Kind, Message, Name, Result, Seq, Span, Timestamp};

/// Numbers the requests of one front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket(pub u64);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Hello(Box<Hello>),
    Call(Call),
    /// Reports a moment in an agent's life. The answer is a [`crate::hook::Reply`].
    Hook {
        ticket: Ticket,
        hook: Hook,
        #[serde(default)]
        facts: Facts,
        /// Stands for the tool call, if the event is about one.
        call: Option<Id>,
    },
    /// Puts a permission prompt to the person. The answer is a [`crate::prompt::Ruling`], or nil if the
    /// prompt has ended without one.
    Relay {
        ticket: Ticket,
        prompt: Prompt,
    },
    /// What the client itself shows of its agent, where hooks leave gaps.
    Seen {
        activity: Activity,
    },
    /// From the holder of a mailbox, where no hook tells of a change of conversation.
    Shows(Conversations),
    /// The lent mail was written out.
    Read {
        ticket: Ticket,
        mail: Vec<Seq>,
    },
    /// Nobody wants this request's answer any more.
    Cancel {
        ticket: Ticket,
    },
    /// The client is ready to be woken. This process has had every push up to `pushed`.
    Listen {
        wake: Wake,
        pushed: Option<Seq>,
    },
    /// Every push up to here was written out.
    Pushed {
        through: Seq,
    },
    Rang {
        bell: u32,
        outcome: Ringing,
    },
    /// Answers a [`Response::Ping`].
    Pong {
        ping: u64,
    },
    /// Asks the daemon to finish what it has accepted, and exit.
    Stop {
        ticket: Ticket,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Welcome(Welcome),
    Refused(Error),
    Done {
        ticket: Ticket,
        #[serde(with = "serde_bytes")]
        output: Vec<u8>,
        lent: Vec<Seq>,
    },
    Failed {
        ticket: Ticket,
        error: Error,
    },
    /// Mail for [`Wake::Channel`].
    Push {
        seq: Seq,
        message: Message,
    },
    /// A line of moot's own for [`Wake::Channel`].
    Note(String),
    Ring {
        bell: u32,
    },
    /// Asks the front itself for a sign of life. Its agent is not disturbed.
    Ping {
        ping: u64,
    },
    /// The daemon is going on purpose, so fronts do not start another until they need one.
    Bye,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub ticket: Ticket,
    pub op: String,
    /// A change runs once for each key.
    pub key: Id,
    #[serde(with = "serde_bytes")]
    pub input: Vec<u8>,
    /// How long the daemon may hold the call.
    pub wait: Span,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Given by a front that would start a daemon: an older one makes way for it.
    pub build: Option<Build>,
    pub role: Role,
}

/// Orders binaries: by version, and then by the time of the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Build {
    pub version: semver::Version,
    pub made: Timestamp,
}

/// What a front is. Who it speaks for, the daemon works out from its process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A command or a program: the person, or the agent that it runs inside.
    Command { name: Option<Name>, project: Project, reader: Reader, inside: Option<Origin> },
    /// An agent's MCP server, which holds its mailbox.
    Server {
        name: Option<Name>,
        project: Project,
        client: String,
        origin: Option<Origin>,
        /// It was started with the `admin` toolset.
        #[serde(default)]
        administers: bool,
    },
    /// A process that is about to become a client. The agent that it starts gets this mailbox.
    Launcher { name: Option<Name>, project: Project, client: String },
    /// An MCP server that holds no mailbox. It says hello only so that its client's commands are known as such.
    Shared,
    /// A hook of an agent's client.
    Hook(Origin),
}

/// How a client that moot knows tells its agents apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The client's process, if it runs one agent only.
    pub process: Option<u32>,
    pub conversation: Option<String>,
}

/// The conversations that speak for one agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversations {
    /// The one on screen, which gets the mailbox back when it is resumed.
    pub shown: Option<String>,
    /// Such as subagents. They count only while the agent is online.
    pub others: Vec<String>,
}

/// A git repository with all its worktrees, or else a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project(pub String);

impl Project {
    pub fn folder(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub pid: u32,
    pub build: Build,
    /// Who the front speaks for. A hook of a client that moot has not met speaks for nobody.
    pub member: Option<(Address, Kind)>,
    /// Stands for that member's mailbox, whatever its name.
    pub mailbox: Option<Seq>,
    /// Who reads the answers: a command that runs inside an agent is read by a model.
    pub reader: Reader,
    /// What an agent should know before anything else, such as mail from before its time.
    pub brief: Option<String>,
}

/// How a front can get its agent's attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    /// It can start a turn with fixed text.
    Doorbell,
    /// It can hand the client mail, words and all.
    Channel,
    /// It cannot start a turn, but a hook that waits in the background can.
    Waiter,
    /// Its client has no safe way to start a turn, but mail may ride on hooks.
    Hooks,
    /// moot knows no way into its client but typing, which it can do in a session.
    Typed,
    /// Mail comes by `inbox` alone.
    Off,
}

/// What came of ringing a doorbell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ringing {
    /// The client took it, which proves nothing.
    Rang,
    Failed(String),
    /// The person told their client not to take it, so no other way is tried either.
    Barred(String),
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    append(&mut bytes, value);
    bytes
}

fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    rmp_serde::encode::write_named(bytes, value).expect("moot's own types always encode");
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(crate::limits::NESTING);
    T::deserialize(&mut reader).map_err(|cause| {
        Code::Internal
            .error(format!("could not decode: {cause}"), "If moot was just upgraded, restart this agent or command.")
    })
}

/// Appends `value` as a frame.
pub fn write_frame(bytes: &mut Vec<u8>, value: &impl Serialize) {
    let start = bytes.len();
    bytes.extend([0; 4]);
    append(bytes, value);
    let length = (bytes.len() - start - 4) as u32;
    bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Cuts a byte stream into frames.
pub struct Frames {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    limit: usize,
}

impl Frames {
    const READ: usize = 16 * 1024;

    /// `limit` is the largest frame that is accepted.
    pub fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, limit }
    }

    /// Room to read into, followed by a call of [`Self::filled`].
    pub fn room(&mut self) -> &mut [u8] {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == 0 && self.buffer.len() > 8 * Self::READ {
            self.buffer = Vec::new();
        }
        if self.buffer.len() < self.end + Self::READ {
            self.buffer.resize(2 * self.end + Self::READ, 0);
        }
        &mut self.buffer[self.end..]
    }

    pub fn filled(&mut self, bytes: usize) {
        self.end += bytes;
    }

    /// The next whole frame, if it is here.
    pub fn take(&mut self) -> Result<Option<&[u8]>> {
        let Some((length, rest)) = self.buffer[self.start..self.end].split_first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > self.limit {
            return Err(Code::TooLarge.error(
                format!("a frame of {length} bytes is over the limit of {}", self.limit),
                "Send less at a time.",
            ));
        }
        let frame = rest.get(..length);
        self.start += frame.map_or(0, |_| 4 + length);
        Ok(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_has_exactly_these_bytes() {
        let mut bytes = Vec::new();
        write_frame(&mut bytes, &Request::Pushed { through: Seq(7) });
        assert_eq!(bytes, b"\0\0\0\x12\x81\xa6pushed\x81\xa7through\x07");
    }

    #[test]
    fn frames_survive_any_split() {
        let mut bytes = Vec::new();
        let sent = ["short".to_string(), "long".repeat(50_000), String::new()];
        sent.iter().for_each(|text| write_frame(&mut bytes, text));
        for step in [1, 3, 4, 1000, Frames::READ] {
            let (mut frames, mut got) = (Frames::new(1 << 20), Vec::<String>::new());
            for chunk in bytes.chunks(step) {
                frames.room()[..chunk.len()].copy_from_slice(chunk);
                frames.filled(chunk.len());
                while let Some(frame) = frames.take().unwrap() {
                    got.push(decode(frame).unwrap());
                }
            }
            assert_eq!(got, sent);
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_by_its_length_alone() {
        let mut frames = Frames::new(100);
        frames.room()[..4].copy_from_slice(&101u32.to_be_bytes());
        frames.filled(4);
        assert_eq!(frames.take().unwrap_err().code, Code::TooLarge);
    }
}
