//! The sessions of other machines, through a real hub and in real tmux.

mod attach;
mod dishonest;
mod grants;
mod tui;
mod verbs;

use crate::harness::{Hub, Machine, Run, catch_up_all};

/// Shows each line that is typed, once.
/// `cat` closes its standard files before it exits, and tmux hangs up on a terminal that nobody has open.
const ECHO: &str = "stty -echo; echo ready; exec cat 3<&0";

/// Alice's `box`, from which she works, and her `desk`, which joins by `route` of its link and runs `api`.
fn machines_by(hub: &Hub, route: impl FnOnce(&str) -> String) -> (Machine, Machine) {
    let (laptop, desk) = (hub.found("alice"), Machine::new());
    desk.moot("join --machine desk").arg(route(&laptop.link("machine invite"))).text();
    desk.spawn("api", ECHO);
    desk.await_output("api", "ready");
    catch_up_all(&[&laptop, &desk]);
    (laptop, desk)
}

fn machines(hub: &Hub) -> (Machine, Machine) {
    machines_by(hub, str::to_owned)
}

impl Machine {
    #[track_caller]
    fn grant(&self, line: &str) {
        self.moot(&format!("grant add {line}")).text();
        self.catch_up();
    }

    /// Each session that it lists, with its machine.
    #[track_caller]
    fn fleet(&self) -> Vec<String> {
        let label = |session: &serde_json::Value| {
            [&session["machine"], &session["name"]]
                .iter()
                .filter_map(|part| part.as_str())
                .collect::<Vec<_>>()
                .join("/")
        };
        self.moot("sessions").json()["sessions"].as_array().unwrap().iter().map(label).collect()
    }

    /// What an entry of its audit trail says of sessions and refusals, a line each.
    #[track_caller]
    fn trail(&self) -> String {
        let entries = self.moot("audit list --kind session,refused").json();
        let line = |entry: &serde_json::Value| {
            let [kind, actor, target, detail] =
                ["kind", "actor", "target", "detail"].map(|key| entry[key].as_str().unwrap());
            format!(
                "{kind}: {} → {target}: {detail}\n",
                if actor == agentmoot_host::user_name().as_str() { "the person" } else { actor }
            )
        };
        entries["entries"].as_array().unwrap().iter().map(line).collect()
    }
}

/// The code of a command's error. Unlike `refusal`, it adds no argument, which could land in a session's command.
#[track_caller]
fn code_of(run: Run) -> String {
    let outcome = run.outcome();
    let error: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap_or_default();
    error["error"]["code"].as_str().unwrap_or_else(|| panic!("no error: {outcome:#?}")).into()
}
