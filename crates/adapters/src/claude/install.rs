//! What moot puts in Claude Code's files.

use std::path::PathBuf;
use std::process::Command;

use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::{Code, Result};
use serde_json::{Value, json};

use super::hooks::{EVENTS, REWAKE_PREFIX};
use super::{folder, session};
use crate::json_file::{self, Content, Entry};
use crate::setup::SIGNATURE;
use crate::{Intent, Part, Setup, variable};

/// Without a time-out of its own, a waiting hook is killed after ten minutes.
const WAIT_SECONDS: u32 = 7 * 86_400;

/// The file with the user's MCP servers, among much else that Claude Code writes itself.
pub fn state_file(setup: &Setup) -> PathBuf {
    variable("CLAUDE_CONFIG_DIR").map_or_else(|| setup.user_home.clone(), PathBuf::from).join(".claude.json")
}

pub fn parts(setup: &Setup) -> Vec<Part> {
    // Without `alwaysLoad`, a woken model would have to search for the tool to answer with.
    let server = json!({
        "type": "stdio",
        "command": setup.program,
        "args": ["mcp"],
        "env": setup.environment(),
        "alwaysLoad": true,
    });
    let server = Entry { within: &["mcpServers"], name: "moot".into(), content: Content::Value(server) };
    let server = Part {
        lock: Some(state_file(setup).with_extension("json.lock")),
        ..json_file::part(state_file(setup), "MCP entry", vec![server])
    };

    let wanted = setup.tools.iter().map(|tool| format!("mcp__moot__{tool}").into()).collect();
    // A rule for any other tool of moot's is the user's own.
    let is_ours = |_: &Value| false;
    let rules =
        Entry { within: &["permissions"], name: "allow".into(), content: Content::Elements { wanted, is_ours } };

    let settings = folder(&setup.user_home).join("settings.json");
    let hooks = EVENTS.map(|event| json_file::hooks(event, handlers(setup, event))).into();
    vec![
        server,
        json_file::part(settings.clone(), "allow rules", vec![rules]),
        json_file::part(settings, "hooks", hooks).optional(),
    ]
}

fn handlers(setup: &Setup, event: &str) -> Vec<Value> {
    let report = json!({ "type": "command", "command": setup.shell_command("hook claude"), "timeout": 5 });
    let wait = json!({
        "type": "command", "command": setup.shell_command("hook claude --wait"), "timeout": WAIT_SECONDS,
        "asyncRewake": true, "rewakeSummary": "Mail from moot", "rewakeMessage": REWAKE_PREFIX,
    });
    let relay =
        json!({ "type": "command", "command": setup.shell_command("hook claude --relay"), "timeout": WAIT_SECONDS });
    match event {
        _ if !setup.hooks => Vec::new(),
        // A turn that fails or is interrupted fires no Stop, so the next waiter starts with the turn.
        "SessionStart" | "UserPromptSubmit" | "Stop" => vec![report, wait],
        "PermissionRequest" => vec![report, relay],
        _ => vec![report],
    }
}

/// What is not installed goes on the command line, in the very form that it would have in its file.
pub fn launch(setup: &Setup) -> Result<Command> {
    let (mut server, mut settings) = (None, None);
    for part in parts(setup).iter().filter(|part| !part.is_installed()) {
        let text = if part.path == state_file(setup) { &mut server } else { &mut settings };
        *text = (part.edit)(text.as_deref(), Intent::Install)?;
    }
    let mut command = Command::new("claude");
    // Joined with `=`, an option cannot swallow the person's own arguments.
    command
        .args(server.map(|text| format!("--mcp-config={text}")))
        .args(settings.map(|text| format!("--settings={text}")));
    Ok(command)
}

pub fn checks(setup: &Setup) -> Vec<Check> {
    let inbound = session::bar(&setup.user_home).map_or(Ok("accepted".into()), |bar| {
        Err(Code::Forbidden.error(format!("{bar}, so moot wakes no agent"), "Set it to \"accept\", or remove it."))
    });
    vec![Check::of("claude messages", inbound).mild()]
}

/// The guide as a skill, and the `/join` command.
pub fn skill_files(setup: &Setup, guide: &str) -> Vec<Part> {
    let skill = |name: &str, what, head: &str, body: &str| {
        let text =
            format!("---\nname: {name}\n{head}\n---\n<!-- {SIGNATURE}; `moot uninstall` removes it. -->\n{body}");
        Part::own_file(folder(&setup.user_home).join("skills").join(name).join("SKILL.md"), what, text)
    };
    vec![
        skill(
            "moot",
            "skill",
            "description: Message, ask and wake the other coding agents through moot. Use when work involves another \
             agent.",
            guide,
        ),
        skill(
            "join",
            "/join command",
            "description: Join a moot channel or group\nargument-hint: CHANNEL \
             [mute|notify|converse|act]\ndisable-model-invocation: true",
            "Call moot's join tool. Of these words, the first is `channel`, and the second, if there is one, is \
             `level`: $ARGUMENTS\n",
        ),
    ]
}
