//! Works out an agent's status from reports that can be late, missing or at odds.
//!
//! Its client's word ranks first while it is fresh, then what the agent or its person set, then a
//! guess from its calls. Only "do not disturb" overrules them all.

use agentmoot_protocol::hook::{Hook, Start};
use agentmoot_protocol::ops::status::Choice;
use agentmoot_protocol::{Activity, Obstacle, Status, Timestamp, limits};
use serde::{Deserialize, Serialize};

pub struct Presence {
    /// The latest word of its client, by a hook or by what the client shows.
    reported: Option<Report>,
    /// Its first and last call to moot in the current spell of them.
    calls: Option<(Timestamp, Timestamp)>,
    online_since: Timestamp,
    pub has_hooks: bool,
}

/// A status that the agent or its person set.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Manual {
    pub status: Choice,
    pub at: Timestamp,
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
    /// The client, the agent or its person said so, whether lately or not.
    pub reported: bool,
    /// It is known to be in a turn, so ordinary mail waits.
    pub busy: bool,
    /// When it will change if nothing more is heard.
    pub changes_at: Option<Timestamp>,
}

impl Standing {
    pub fn plain(status: Status, since: Timestamp) -> Self {
        Self { status, obstacle: None, since, unsure: false, reported: true, busy: false, changes_at: None }
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.status, Status::Blocked | Status::Dnd | Status::Offline)
    }
}

impl Report {
    fn is_fresh(&self, now: Timestamp) -> bool {
        // A usage limit has an end of its own.
        let holds = self.lasting || self.activity == Activity::Blocked(Obstacle::UsageLimit);
        now - self.at < limits::FRESH_STATUS || (holds && self.standing(now).status != Status::Idle)
    }

    fn standing(&self, now: Timestamp) -> Standing {
        let fades = (!self.lasting).then_some(limits::FRESH_STATUS);
        let (status, obstacle, holds_for) = match self.activity {
            Activity::Idle => (Status::Idle, None, None),
            Activity::Working => (Status::Working, None, fades),
            Activity::Gone => (Status::Offline, None, None),
            Activity::Blocked(obstacle @ Obstacle::UsageLimit) => {
                (Status::Blocked, Some(obstacle), Some(limits::USAGE_LIMIT))
            }
            Activity::Blocked(obstacle) => (Status::Blocked, Some(obstacle), fades),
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
            // These also come in the middle of a turn.
            Hook::Started(Start::Compacted | Start::Late) => {}
            Hook::Started(_) | Hook::TurnEnded => self.report(Activity::Idle, false, now),
            Hook::Prompt { .. } | Hook::ToolEnded { .. } => self.report(Activity::Working, false, now),
            Hook::StillIdle => self.seen(Activity::Idle, now),
            Hook::ToolStarted => self.report(Activity::Working, true, now),
            Hook::Blocked(obstacle) => self.report(Activity::Blocked(*obstacle), true, now),
        }
    }

    /// The end of what was last reported may go untold.
    pub fn let_fade(&mut self) {
        self.reported.iter_mut().for_each(|report| report.lasting = false);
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
    pub fn standing(&self, manual: Option<Manual>, waits: bool, now: Timestamp) -> Standing {
        let said = |activity, at| Report { activity, since: at, at, lasting: false };
        let manual = match manual {
            Some(Manual { status: Choice::Dnd, at }) => return Standing::plain(Status::Dnd, at),
            Some(Manual { status: Choice::Working, at }) => Some(said(Activity::Working, at)),
            Some(Manual { status: Choice::Idle, at }) => Some(said(Activity::Idle, at)),
            None => None,
        };
        let reports = || self.reported.into_iter().chain(manual);
        if let Some(fresh) = reports().find(|report| report.is_fresh(now)) {
            return fresh.standing(now);
        }
        let guess = |status, since| Standing { unsure: !waits, reported: false, ..Standing::plain(status, since) };
        match (reports().max_by_key(|report| report.at), self.calls) {
            (_, Some((first, last))) if !waits && now - last < limits::FRESH_CALL => {
                Standing { changes_at: Some(last + limits::FRESH_CALL), ..guess(Status::Working, first) }
            }
            (Some(latest), _) => latest.standing(now),
            (None, calls) => guess(Status::Idle, calls.map_or(self.online_since, |(_, last)| last)),
        }
    }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::Span;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn second(count: i64) -> Timestamp {
        Timestamp(0) + Span::seconds(count)
    }

    /// The status at `now` after these hooks and this choice, each at its second, and how long it has held.
    fn check(hooks: &[(i64, Hook)], manual: Option<(i64, Choice)>, now: i64) -> String {
        let mut presence = Presence::new(second(0));
        hooks.iter().for_each(|(at, hook)| presence.hook(hook, second(*at)));
        let standing =
            presence.standing(manual.map(|(at, status)| Manual { status, at: second(at) }), false, second(now));
        format!("{}{} {}", standing.status, if standing.unsure { "?" } else { "" }, second(now) - standing.since)
    }

    #[test]
    fn silence_makes_work_stale_unless_a_tool_is_running() {
        assert_eq!(check(&[(0, Hook::ToolEnded { carries: true })], None, 300), "idle? 2m");
        assert_eq!(check(&[(0, Hook::ToolEnded { carries: true }), (60, Hook::ToolStarted)], None, 3600), "working 1h");
    }

    #[test]
    fn a_fresh_hook_outranks_a_choice_and_an_old_one_does_not() {
        assert_eq!(check(&[(0, Hook::TurnEnded)], Some((10, Choice::Working)), 20), "idle 20s");
        assert_eq!(check(&[(0, Hook::TurnEnded)], Some((600, Choice::Working)), 620), "working 20s");
        assert_eq!(check(&[(0, Hook::ToolStarted)], Some((600, Choice::Idle)), 660), "working 11m");
    }

    #[test]
    fn no_hook_lifts_do_not_disturb() {
        assert_eq!(check(&[(10, Hook::ToolStarted), (20, Hook::TurnEnded)], Some((0, Choice::Dnd)), 7200), "dnd 2h");
    }

    #[test]
    fn a_usage_limit_ends_by_itself_and_a_login_does_not() {
        let blocked = |obstacle| [(0, Hook::Blocked(obstacle)), (60, Hook::StillIdle)];
        assert_eq!(check(&blocked(Obstacle::UsageLimit), None, 600), "blocked 10m");
        assert_eq!(check(&blocked(Obstacle::UsageLimit), None, 3600), "idle? 30m");
        assert_eq!(check(&blocked(Obstacle::Login), None, 3600), "blocked 1h");
    }

    #[test]
    fn a_dialog_whose_end_may_go_untold_fades() {
        let mut presence = Presence::new(second(0));
        presence.hook(&Hook::Blocked(Obstacle::Dialog), second(0));
        presence.let_fade();
        let at = |now| Some(presence.standing(None, false, second(now))).map(|shown| (shown.status, shown.unsure));
        assert_eq!([at(60), at(600)], [Some((Status::Blocked, false)), Some((Status::Idle, true))]);
    }

    #[test]
    fn calls_alone_give_a_guess() {
        let mut presence = Presence::new(second(0));
        presence.called(second(5));
        let at = |now, waits| {
            Some(presence.standing(None, waits, second(now)))
                .map(|standing| (standing.status, standing.unsure, standing.busy))
        };
        assert_eq!(at(6, false), Some((Status::Working, true, false)));
        assert_eq!(at(6, true), Some((Status::Idle, false, false)));
        assert_eq!(at(60, false), Some((Status::Idle, true, false)));
    }

    proptest! {
        /// The daemon sleeps until `changes_at`, so mail would wait for ever behind an end that it does not name.
        #[test]
        fn what_holds_mail_back_ends_only_when_it_said_it_would(
            steps in vec((0..200i64, 0..12), 1..20),
            waits: bool,
            later in prop_oneof![0..400i64, 0..4000i64],
        ) {
            let (mut presence, mut manual, mut now) = (Presence::new(second(0)), None, second(0));
            for (seconds, step) in steps {
                now = now + Span::seconds(seconds);
                match step {
                    0 => presence.hook(&Hook::ToolStarted, now),
                    1 => presence.hook(&Hook::ToolEnded { carries: true }, now),
                    2 => presence.hook(&Hook::TurnEnded, now),
                    3 => presence.hook(&Hook::StillIdle, now),
                    4 => presence.hook(&Hook::Blocked(Obstacle::Dialog), now),
                    5 => presence.hook(&Hook::Blocked(Obstacle::UsageLimit), now),
                    6 => presence.seen(Activity::Working, now),
                    7 => presence.called(now),
                    8 => presence.let_fade(),
                    9 => manual = Some(Manual { status: Choice::Working, at: now }),
                    10 => manual = Some(Manual { status: Choice::Idle, at: now }),
                    _ => manual = Some(Manual { status: Choice::Dnd, at: now }),
                }
                let then = now + Span::seconds(later);
                let [standing, afterwards] = [now, then].map(|at| presence.standing(manual, waits, at));
                prop_assert!(standing.since <= now && standing.changes_at.is_none_or(|at| at > now));
                let is_dnd = matches!(manual, Some(Manual { status: Choice::Dnd, .. }));
                prop_assert_eq!(standing.status == Status::Dnd, is_dnd);
                let holds_mail = |standing: Standing| standing.busy || standing.is_suspended();
                if holds_mail(standing) && standing.changes_at.is_none_or(|at| then < at) {
                    prop_assert!(holds_mail(afterwards), "{standing:?} became {afterwards:?}");
                }
            }
        }
    }
}
