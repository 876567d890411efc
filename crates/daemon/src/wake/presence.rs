//! Works out an agent's status from reports that can be late, missing or at odds.

use agentmoot_protocol::hook::{Hook, Start};
use agentmoot_protocol::{Activity, Obstacle, Status, Timestamp, limits};

pub struct Presence {
    /// The latest word of its client, by a hook or by what the client shows.
    reported: Option<Report>,
    /// Its first and last call to moot in the current spell of them.
    calls: Option<(Timestamp, Timestamp)>,
    online_since: Timestamp,
    pub has_hooks: bool,
}

#[derive(Clone, Copy)]
struct Report {
    activity: Activity,
    since: Timestamp,
    at: Timestamp,
    /// Its end will be reported, so silence does not make it stale.
    lasting: bool,
}

/// An agent's status at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub status: Status,
    pub obstacle: Option<Obstacle>,
    pub since: Timestamp,
    /// It is a guess, or rests on an old report.
    pub unsure: bool,
    /// It is known to be in a turn, so ordinary mail waits.
    pub busy: bool,
    /// When it will change if nothing more is heard.
    pub changes_at: Option<Timestamp>,
}

impl Standing {
    pub fn plain(status: Status, since: Timestamp) -> Self {
        Self { status, obstacle: None, since, unsure: false, busy: false, changes_at: None }
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.status, Status::Blocked | Status::Dnd | Status::Offline)
    }
}

impl Report {
    fn standing(&self, now: Timestamp) -> Standing {
        let (status, obstacle, holds_for) = match self.activity {
            Activity::Idle => (Status::Idle, None, None),
            Activity::Working => (Status::Working, None, (!self.lasting).then_some(limits::FRESH_STATUS)),
            Activity::Blocked(obstacle) => {
                (Status::Blocked, Some(obstacle), (obstacle == Obstacle::UsageLimit).then_some(limits::USAGE_LIMIT))
            }
        };
        match holds_for.map(|span| self.at + span) {
            Some(end) if end <= now => Standing { unsure: true, ..Standing::plain(Status::Idle, end) },
            changes_at => Standing {
                obstacle,
                busy: status == Status::Working,
                changes_at,
                ..Standing::plain(status, self.since)
            },
        }
    }
}

impl Presence {
    pub fn new(now: Timestamp) -> Self {
        Self { reported: None, calls: None, online_since: now, has_hooks: false }
    }

    pub fn hook(&mut self, hook: &Hook, now: Timestamp) {
        self.has_hooks = true;
        match hook {
            // Compaction also happens in the middle of a turn.
            Hook::Started(Start::Compacted) => {}
            Hook::Started(_) | Hook::TurnEnded => self.report(Activity::Idle, false, now),
            Hook::Prompt { .. } | Hook::ToolEnded => self.report(Activity::Working, false, now),
            Hook::StillIdle => self.seen(Activity::Idle, now),
            Hook::ToolStarted => self.report(Activity::Working, true, now),
            Hook::Blocked(obstacle) => self.report(Activity::Blocked(*obstacle), true, now),
        }
    }

    pub fn seen(&mut self, activity: Activity, now: Timestamp) {
        // A client that has hit a limit or lost its login shows itself as idle.
        let is_stuck = matches!(
            self.reported,
            Some(Report { activity: Activity::Blocked(Obstacle::UsageLimit | Obstacle::Login), .. })
        );
        if !(is_stuck && activity == Activity::Idle) {
            self.report(activity, true, now);
        }
    }

    fn report(&mut self, activity: Activity, lasting: bool, now: Timestamp) {
        let unbroken = self.reported.filter(|last| last.activity == activity && !last.standing(now).unsure);
        self.reported = Some(Report { activity, since: unbroken.map_or(now, |last| last.since), at: now, lasting });
    }

    pub fn called(&mut self, now: Timestamp) {
        let spell = self.calls.filter(|(_, last)| now - *last < limits::FRESH_CALL);
        self.calls = Some((spell.map_or(now, |(first, _)| first), now));
    }

    /// `waits` is whether the agent sits in `inbox`, waiting for mail.
    pub fn standing(&self, waits: bool, now: Timestamp) -> Standing {
        let guess = |status, since| Standing { unsure: !waits, ..Standing::plain(status, since) };
        match (self.reported, self.calls) {
            (Some(report), _) => report.standing(now),
            (None, Some((first, last))) if !waits && now - last < limits::FRESH_CALL => guess(Status::Working, first),
            (None, calls) => guess(Status::Idle, calls.map_or(self.online_since, |(_, last)| last)),
        }
    }
}
