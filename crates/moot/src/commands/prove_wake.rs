//! `doctor --wake`: follows one real message to an agent, and stops at the step that fails.

use std::time::{Duration, Instant};

use agentmoot_client::Client;
use agentmoot_protocol::ops::mail::{MessageRetract, Progress, Send, Trace};
use agentmoot_protocol::ops::setup::{Check, Verdict};
use agentmoot_protocol::ops::status::Ping;
use agentmoot_protocol::{Code, Id, Result, Span, State, Status, Target, Targets, limits};

const TEXT: &str = "This is a test of waking you, from `moot doctor --wake`. Do nothing; end your turn.";
/// Long enough for a doorbell that was swallowed to be tried the second way.
const PATIENCE: Span = limits::FIRST_RETRY.times(2);

pub fn prove_wake(client: &mut Client, agent: &Target) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut step = |name: &str, outcome: Result<String>| {
        let check = Check::of(name, outcome);
        let passed = check.verdict == Verdict::Ok;
        checks.push(check);
        passed.then_some(())
    };
    prove(client, agent, &mut step);
    checks
}

fn prove(client: &mut Client, agent: &Target, step: &mut dyn FnMut(&str, Result<String>) -> Option<()>) -> Option<()> {
    let pong = client.call(&Ping { agent: agent.clone() });
    step(
        "connected",
        pong.as_ref()
            .map(|pong| format!("{} answers in {:.2} ms", pong.address, pong.round_trip_ms))
            .map_err(Clone::clone),
    )?;
    let pong = pong.ok()?;
    let no_path = Code::Unavailable.error(
        "its client offers no safe way to start a turn",
        "Its mail comes at its next hook or by inbox. `moot doctor` checks the hooks.",
    );
    step("wake path", if pong.wakeable { Ok("it has one".into()) } else { Err(no_path) })?;
    let held = Code::Unavailable.error(
        format!("it is {}, which holds back every wake", pong.status),
        "Look at its terminal, or lift dnd with `moot presence set idle`.",
    );
    step(
        "status",
        if matches!(pong.status, Status::Blocked | Status::Dnd) { Err(held) } else { Ok(pong.status.to_string()) },
    )?;

    let sent = client.call(&Send { no_reply: true, ..Send::new(Targets(vec![agent.clone()]), TEXT) });
    step("stored", sent.as_ref().map(|sent| format!("message {}", sent.id)).map_err(Clone::clone))?;
    let id = sent.ok()?.id;
    let progress = follow(client, id);
    // A test that is still unread must not wake the agent hours later.
    let _ = client.call(&MessageRetract { id });
    let reached = |state: State| {
        let progress = progress.as_ref().map_err(Clone::clone)?;
        let delay = progress
            .steps
            .iter()
            .find(|step| step.state >= state)
            .map(|step| format!("after {}", step.at - progress.steps[0].at));
        delay.ok_or_else(|| {
            Code::Timeout
                .error(progress.reason.clone().unwrap_or_default(), "Look at its terminal, and run `moot doctor`.")
        })
    };
    step("pushed", reached(State::Pushed))?;
    step("read", reached(State::Read))
}

/// Where the message stands once it has been read, or when patience has run out.
fn follow(client: &mut Client, id: Id) -> Result<Progress> {
    let deadline = Instant::now() + Duration::from(PATIENCE);
    loop {
        let progress = client.call(&Trace { id: id.to_string() })?.recipients.swap_remove(0);
        if progress.state >= State::Read || Instant::now() > deadline {
            return Ok(progress);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
