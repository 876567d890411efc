//! Every bound and every fixed delay, each with its reason.

use crate::Span;

const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// The text of one message.
pub const TEXT: usize = MIB;
/// A name of a user, machine, agent, channel or group.
pub const NAME: usize = 64;
/// A role, topic, summary or retry key: one line in a listing.
pub const LABEL: usize = 200;
/// Addresses in one `send`.
pub const TARGETS: usize = 64;
/// The words of one search.
pub const QUERY: usize = KIB;
/// The longest duration, which keeps every sum of times far from overflow.
pub const SPAN: Span = Span::days(3650);

/// The arguments of one call: a text and its addresses.
pub const INPUT: usize = TEXT + 60 * KIB;
/// A frame from a front: one call and its envelope.
pub const REQUEST: usize = INPUT + 4 * KIB;
/// A frame from the daemon: one page and its envelopes.
pub const RESPONSE: usize = 2 * PAGE;
/// Lists and maps inside each other in a frame. Reading recurses, even to skip an unknown field.
pub const NESTING: usize = 64;
/// A JSON-RPC line or a hook's input: a text of which every byte is escaped still fits.
pub const JSON_INPUT: usize = 8 * MIB;
/// Requests that wait for the daemon's writer. Past this, it stops reading its sockets.
pub const QUEUED_REQUESTS: usize = 16 * MIB;
/// Answers that a front has not read. Past this, its connection is cut and it resumes.
pub const UNSENT: usize = 2 * RESPONSE;
/// Pushed mail that a front has not confirmed. Past this, it catches up from the log.
pub const PUSH_WINDOW: usize = MIB;
/// Requests in one commit, so that the first of a burst does not wait for the last.
pub const GROUP: usize = 512;
/// A team's letters that are sealed before any is sent, or filed before any is pushed. Neither waits for an
/// fsync, and in small groups the sender, the hub and the receiver all work at once.
pub const LETTER_GROUP: usize = 16;
/// One machine's frames that share a hub's commit. It hears of these while the hub stores its next ones.
pub const LINK_SHARE: usize = 128;
/// Calls of one connection that wait for mail at the same time.
pub const WAITS: usize = 64;
/// Questions from one sender to one agent that are followed up: the latest so many.
pub const OPEN_QUESTIONS: usize = 8;
/// The daemon's log file. One older file is kept beside it.
pub const LOG_FILE: usize = MIB;

/// Messages in one answer to a person or a program.
pub const PAGE: usize = 8 * MIB;
/// Messages in one answer to a model: well under any client's cap on a tool result.
pub const MODEL_PAGE: usize = 24_000;
/// What a model is shown of one text, before it has to ask for the rest.
pub const MODEL_TEXT: usize = 16_000;
/// What a channel push carries of one text.
pub const PUSHED_TEXT: usize = 64 * KIB;
/// Mail that rides on a hook. Claude Code moves a longer context to a file.
pub const HOOK_CONTEXT: usize = 8_000;
/// Unread mail is counted up to here.
pub const COUNTED: usize = 1_000;

/// The highest number that a guard can be set to, and so the most that one has to remember.
pub const GUARDED: usize = 10_000;
/// Agents that a message names as having relayed it.
pub const CHAIN: usize = 64;
/// How much longer each refusal of a sender that is slowed takes than the last.
pub const REFUSAL_STEP: Span = Span::millis(50);
/// The longest that one takes, well within a front's patience.
pub const SLOWEST_REFUSAL: Span = Span::seconds(2);

/// Rows that `cost` keeps: each is one minute of one sender in one channel and thread.
pub const COST_ROWS: usize = 50_000;
/// Rows a minute that name a thread, so that a flood does not cost a row a message.
pub const COST_THREADS: usize = 600;

/// A hook gives up after this, so that it has ended within 200 ms whatever the daemon does.
pub const HOOK: Span = Span::millis(150);
/// How long a front waits for a daemon to start, or to answer a call that does not wait.
pub const PATIENCE: Span = Span::seconds(10);
/// How long a front waits for a search, which reads the whole log while there is no index.
pub const SEARCH: Span = Span::seconds(600);
/// How long a new daemon holds calls for running servers to reconnect. They try every 400 ms.
pub const RECONNECTING: Span = Span::seconds(1);
/// An MCP wait ends before the shortest tool time-out among the clients, which is 60 s.
pub const MCP_WAIT: Span = Span::seconds(45);
/// How long marks of pushed mail gather in memory before they are saved together.
pub const MARKS_DELAY: Span = Span::millis(100);
/// The least time between two looks at whether the overview has changed, however busy the daemon is.
pub const OVERVIEW_PAUSE: Span = Span::millis(100);
/// The pause before an unanswered doorbell rings again. It grows fourfold each time.
pub const FIRST_RETRY: Span = Span::seconds(15);
/// The longest pause between two doorbells for the same mail.
pub const LAST_RETRY: Span = Span::seconds(3600);
/// How long a report of an agent's status can be relied on.
pub const FRESH_STATUS: Span = Span::seconds(180);
/// How long an agent must stay idle or offline before those who wait for it are told.
pub const SETTLING: Span = Span::seconds(1);
/// How long teams are told an agent's branch from memory.
pub const FRESH_BRANCH: Span = Span::seconds(2);
/// How long a usage limit suspends wakes, since no client says when it is over.
pub const USAGE_LIMIT: Span = Span::seconds(1800);
/// How long a call to moot counts as a sign of work, where there are no hooks.
pub const FRESH_CALL: Span = Span::seconds(10);
/// How long the answer to a change is kept for a retry.
pub const RETRY_WINDOW: Span = Span::days(1);

/// A first prompt, which a known client takes as one argument.
pub const FIRST_PROMPT: usize = 100 * KIB;
/// The pause between two looks at a terminal that is to be typed into, and how many it has to come to rest.
pub const LOOK: Span = Span::millis(250);
pub const LOOKS: usize = 20;
/// How long a first prompt waits for a program that gives no sign of reading its terminal.
pub const SILENT_START: Span = Span::seconds(30);
/// How long a front waits for git to check out a new worktree.
pub const CHECKOUT: Span = Span::seconds(600);
/// A project's `moot.toml`, which its person has to read.
pub const PLAN: usize = 256 * KIB;
/// What `worktree diff` shows, and the largest file whose lines it compares.
pub const PATCH: usize = 2 * MIB;
/// Files that a message about a worktree names.
pub const NAMED_FILES: usize = 5;

/// A frame to or from a hub before the login.
pub const HANDSHAKE_FRAME: usize = 4 * KIB;
/// From a connection's first byte to its login.
pub const HANDSHAKE: Span = Span::seconds(10);
/// One entry of a team's log: a text, and a wrapped key for each of ten thousand machines.
pub const RECORD: usize = TEXT + MIB;
/// One signed change to a team's members or channels.
pub const DEED: usize = 256 * KIB;
/// What a machine says of its agents, or relays to another.
pub const NOTE: usize = 256 * KIB;
/// A hub ends a page of its log at the entry that passes this.
pub const LOG_PAGE: usize = 256 * KIB;
/// Any frame to or from a hub.
pub const LINK_FRAME: usize = RECORD + 2 * LOG_PAGE;
/// Mail that is on its way to a hub and not yet stored there.
pub const LINK_WINDOW: usize = 4 * MIB;
/// Mail that waits for one team's hub. Past this, `send` is refused.
pub const OUTBOX: usize = 64 * MIB;
/// Mail that waits until a changed key is accepted, for one user. Past this, its sender is refused.
pub const UNACCEPTED: usize = 16 * MIB;
/// Pruned team messages that a machine still knows, should a hub play them again. Each takes 50 bytes.
pub const PRUNED_LETTERS: usize = 1_000_000;
/// Notices that a daemon sends to one other user at once; one more each second. `trace` tells the rest.
pub const NEWS: u32 = 200;
/// Agents of one machine, machines of one user, and channels or groups that one user made, in a team.
pub const AGENTS: usize = 1_000;
pub const MACHINES: usize = 64;
pub const ROOMS: usize = 1_000;
/// Invites of one user that can still be used.
pub const INVITES: usize = 200;
/// Meshes on one hub.
pub const MESHES: usize = 1_000;
/// A daemon pings a hub that has been silent this long.
pub const HEARTBEAT: Span = Span::seconds(5);
/// Either end drops a link that has been silent this long.
pub const DEAD_LINK: Span = Span::seconds(20);
/// How long a call waits for a hub, or for another machine, before it answers without.
pub const HUB_PATIENCE: Span = Span::seconds(3);

/// The request line and headers with which a connection to a hub starts. Proxies add their own.
pub const HTTP_HEAD: usize = 16 * KIB;
/// Connections to a hub that follow no mesh. Anyone can open one.
pub const GUESTS: usize = 512;
/// A frame from one that has logged in and has not yet followed a mesh, and the answers that it has not read.
pub const GUEST_FRAME: usize = 64 * KIB;
/// How long a connection may follow no mesh.
pub const GUEST_STAY: Span = Span::seconds(30);
/// How long it is sure of its place when others wait for one: enough for a handshake on a slow network.
pub const GUEST_GRACE: Span = Span::seconds(2);
/// Connections that the system holds until a hub accepts them.
pub const BACKLOG: u32 = 4096;
/// Frames other than pages that a machine has not read. Past this, a hub cuts its link.
pub const LINK_BACKLOG: usize = 4 * MIB;
/// How long a hub gives a connection to take its last frames.
pub const PARTING: Span = Span::seconds(3);
/// The newest entries of a mesh that a hub keeps in memory. Whoever is further behind reads the store.
pub const FEED: usize = 4 * MIB;
/// Records a second that a hub takes from one machine in a mesh, and how many at once.
pub const HUB_RATE: u32 = 100;
pub const HUB_BURST: u32 = 1_000;
/// A note counts against a rate of that size as one record, and one more for each so many bytes.
pub const NOTE_UNIT: usize = 16 * KIB;
/// The bytes of deeds that a hub takes from one user in a day, since every daemon keeps them for good.
/// That is some hundred thousand agents, joins or invites.
pub const DEEDS_A_DAY: u32 = 32 * MIB as u32;
/// A removal is no larger, and does not count. Padding would make it so.
pub const REMOVAL: usize = 512;
/// The pause that a hub asks for when a machine is past its rate, or the store has failed.
pub const HUB_PAUSE: Span = Span::seconds(1);
/// How often a hub checks that its store answers.
pub const STORE_CHECK: Span = Span::seconds(1);
/// How long a hub gathers acks in memory before it saves them together.
pub const ACKS_DELAY: Span = Span::seconds(5);
/// How often a hub looks for old letters.
pub const PRUNING: Span = Span::seconds(3600);

/// How long a store waits for its database to connect, to answer or to give up a lock.
pub const DATABASE_WAIT: std::time::Duration = std::time::Duration::from_secs(30);

/// What may wait for approval, in number and in bytes: in all, which fits one answer, and from one agent.
pub const HELD: (usize, usize) = (1_000, PAGE);
pub const HELD_FOR_ONE: (usize, usize) = (100, 3 * MIB);
/// A question to the person, or their note with an answer.
pub const QUESTION: usize = 8 * KIB;
/// The input of a permission prompt that can be shown whole, and what is shown of a longer one.
pub const PROMPT: usize = 64 * KIB;
pub const PROMPT_START: usize = 2 * KIB;
/// How long a relay waits for its prompt's dialog to open, and how often it looks at that.
pub const DIALOG_OPENS: Span = Span::seconds(3);
pub const DIALOG_CHECK: Span = Span::millis(100);
/// The lead that a channel gives a hook, which may relay the same prompt and has all of it.
pub const HOOK_FIRST: Span = Span::millis(500);
/// What the audit trail keeps of one entry's detail.
pub const AUDIT_DETAIL: usize = 2 * KIB;
/// Entries in one answer of `audit list`.
pub const AUDIT_PAGE: usize = 10_000;

/// A request to another machine's sessions, which is one note.
pub const FAR_REQUEST: usize = NOTE - 4 * KIB;
/// One part of its answer, and so the most that mail waits behind.
pub const FAR_PART: usize = 60 * KIB;
/// What such notes take for each unit that a hub counts, and how far ahead they may get. That is half its rate.
pub const FAR_PACE: Span = Span::millis(2_000 / HUB_RATE as i64);
pub const FAR_BURST: Span = Span::millis(200);
/// How long another machine holds a stream's call, and how much longer than its call any answer may take.
pub const FAR_POLL: Span = Span::seconds(15);
pub const FAR_ANSWER: Span = Span::seconds(10);
/// The latest changes of each other machine whose answers are kept for a retry.
pub const FAR_RETRIES: usize = 256;
/// How long a pass holds, and so how long a hub can hold a request back; and how long its asker uses one.
pub const PASS_HOLDS: Span = Span::seconds(30);
pub const PASS_USED: Span = Span::seconds(10);
/// A viewer's every key and frame is a call, so the audit trail has one note for so much of the same.
pub const NOTED_FOR: Span = Span::seconds(60);
/// Sessions that agents may have running under a grant that gives no count.
pub const HELPERS: u16 = 4;
/// Dead ones that they may leave under one grant, so that there is room for the person's.
pub const DEAD_HELPERS: usize = 50;

/// Sessions of one machine, dead ones too. tmux and the daemon each keep a file open for one that runs.
pub const SESSIONS: usize = 500;
/// One argument or variable of a session's command, which is what Linux takes.
pub const ARGUMENT: usize = 128 * KIB - 1;
/// The labels of one session.
pub const METADATA: usize = 32;
/// Folders that are remembered for a picker.
pub const RECENT_FOLDERS: usize = 20;
/// What one call types.
pub const TYPED: usize = 64 * KIB;
/// The longest line that Linux keeps whole for a program that does not read keys one by one.
pub const BUFFERED_LINE: usize = 4095;
/// How long a longer line waits for a program, such as a slow shell, to begin reading keys.
pub const STARTING: Span = Span::seconds(6);
/// The pause between a text and its Enter. Codex takes one within 120 ms for part of a paste.
pub const BEFORE_ENTER: Span = Span::millis(250);
/// The columns, and the rows, of a session. A screen with a style in every cell still fits in an answer.
pub const SCREEN: u16 = 400;
/// Lines that tmux keeps of a session, and that `capture` gives unasked.
pub const CAPTURED_LINES: usize = 10_000;
pub const USUAL_CAPTURE: usize = 200;
/// How long tmux may stay silent before a query is given up.
pub const TMUX: Span = Span::seconds(7);
/// How long a call that needs tmux may take: one query that stalls ahead of it, and its own.
pub const TERMINAL_CALL: Span = Span::seconds(20);
/// Between two listings of the sessions: after news, while any prints, and while all are quiet.
pub const SOON: Span = Span::millis(200);
pub const PASS: Span = Span::seconds(1);
pub const SLOW_PASS: Span = Span::seconds(15);
/// How long a session stays active after its output, of which tmux keeps the time to the second.
pub const QUIET: Span = Span::seconds(3);
/// Between two readings of a screen that someone views.
pub const FRAME: Span = Span::millis(50);
/// How long a viewer keeps its viewport between two calls.
pub const VIEWER_PAUSE: Span = Span::seconds(2);
/// How long a new daemon holds calls about sessions for its first listing.
pub const SURVEY: Span = Span::seconds(2);
/// How long a session's program has to end after a hang-up, before it is killed.
pub const HANG_UP: Span = Span::seconds(3);
