//! The real clients in moot's own sessions, with no `install`: wired up, prompted, and resumed after a reboot.

use std::process::Command;

use agentmoot_host::{Home, Process};
use rustix::process::Signal;

use super::claude::Claude;
use super::codex::Codex;
use super::gemini::Gemini;
use super::model::{Answer, Model};
use super::opencode::{OpenCode, Version};
use super::pane::Pane;
use super::rig::{Rig, wait_until};
use super::sandbox::{MOOT_HOME, output};
use crate::harness::{listener, signal};

impl Rig {
    /// Runs what `client` would in a session, and attaches a terminal to that.
    #[track_caller]
    pub fn spawn(&self, name: &str, options: &[&str], client: &Command) -> Pane {
        let mut spawn = Command::new("moot");
        spawn.args(["spawn", "--name", name]).args(options).current_dir(client.get_current_dir().unwrap());
        for (key, value) in client.get_envs() {
            spawn.arg("--env").arg([key, value.unwrap()].join("=".as_ref()));
        }
        output(spawn.arg("--").arg(client.get_program()).args(client.get_args()));
        self.attach(name)
    }

    fn attach(&self, name: &str) -> Pane {
        self.open(name, Command::new("moot").args(["attach", name]))
    }
}

/// Kills the daemon, its tmux and all that runs there.
fn cut_power() {
    let home = Home::at(MOOT_HOME);
    let mut doomed = Vec::from([home.socket(), home.sessions().join("tmux.sock")].map(|it| listener(&it).unwrap()));
    let mut next = 0;
    while let Some(process) = doomed.get(next).copied() {
        doomed.extend(Process::children(process));
        next += 1;
    }
    doomed.into_iter().for_each(|process| signal(process, Signal::KILL));
}

/// Two sessions get long prompts in one folder, and a third gets none. `attend` answers first-run dialogs.
fn prompts_and_resumes(rig: &Rig, model: &Model, client: &Command, attend: impl Fn(&Pane)) {
    let names = ["one", "two"];
    for name in names {
        let prompt = format!("--TASK-{name} {}\nEND", "it's \"$HOME\" `a` \\n; ".repeat(1000));
        model.on(&format!("TASK-{name}"), Answer::text(&format!("DONE-{name}")));
        let pane = rig.spawn(name, &[&format!("--prompt={prompt}")], client);
        wait_until("the first turn to end", || {
            attend(&pane);
            pane.screen().contains(&format!("DONE-{name}"))
        });
        assert!(model.request(&format!("TASK-{name}")).fresh.contains(&prompt));
        rig.wait_status(name, "idle");
    }
    // OpenCode has no conversation before a prompt, so there is nothing to mistake for a saved one.
    let unused = (client.get_program() != "opencode").then_some("unused");
    if let Some(name) = unused {
        rig.spawn(name, &[], client);
        rig.wait_status(name, "idle");
    }

    cut_power();
    rig.moot(&["resume"]);
    for (name, other) in [("one", "two"), ("two", "one")] {
        rig.attach(name).see(&format!("DONE-{name}"));
        rig.send(&[name, &format!("MAIL-{name}")]);
        let history = model.request(&format!("MAIL-{name}")).body.to_string();
        assert_eq!(history.matches(&format!("--TASK-{name}")).count(), 1);
        assert!(!history.contains(&format!("--TASK-{other}")));
    }
    unused.inspect(|name| rig.wait_status(name, "idle"));
    assert_eq!(Vec::from_iter(rig.agents().into_keys()), Vec::from_iter(names.into_iter().chain(unused)));
}

#[test]
fn claude_code_is_prompted_and_resumed() {
    Rig::isolated(|rig| {
        let client = Claude::install(rig).session("api").trusted();
        prompts_and_resumes(rig, &rig.model("api"), &client, |_| {});
    });
}

#[test]
fn codex_is_prompted_and_resumed() {
    Rig::isolated(|rig| {
        let codex = Codex::install(rig);
        prompts_and_resumes(rig, &codex.model, &codex.command(&["codex"]), Codex::review_hooks);
    });
}

#[test]
fn gemini_is_prompted_and_resumed() {
    Rig::isolated(|rig| {
        let client = Gemini::with_moot(rig).command("api", &["gemini"]);
        prompts_and_resumes(rig, &rig.model("api"), &client, |_| {});
    });
}

fn opencode_is_prompted_and_resumed(version: Version) {
    Rig::isolated(|rig| {
        let opencode = OpenCode::install(rig, version);
        opencode.model.fetch_mail_with("moot_inbox");
        prompts_and_resumes(rig, &opencode.model, &opencode.command(&["opencode"]), |_| {});
    });
}

#[test]
fn opencode_1_is_prompted_and_resumed() {
    opencode_is_prompted_and_resumed(Version::One);
}

#[test]
fn opencode_2_is_prompted_and_resumed() {
    opencode_is_prompted_and_resumed(Version::Two);
}
