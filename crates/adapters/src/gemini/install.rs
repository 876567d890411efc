//! What moot puts in Gemini CLI's files.

use serde_json::json;

use super::folder;
use super::hooks::EVENTS;
use crate::json_file::{self, Content, Entry};
use crate::setup::SIGNATURE;
use crate::{Part, Setup};

const HOOK_MILLISECONDS: u32 = 5000;

pub fn parts(setup: &Setup) -> Vec<Part> {
    let settings = folder(setup).join("settings.json");
    let server = json!({ "command": setup.program, "args": ["mcp"], "env": setup.environment() });
    let server = Entry { within: &["mcpServers"], name: "moot".into(), content: Content::Value(server) };

    let command = setup.shell_command("hook gemini");
    let handler = json!({ "type": "command", "name": "moot", "command": command, "timeout": HOOK_MILLISECONDS });
    let hooks = EVENTS.map(|event| json_file::hooks(event, Vec::from_iter(setup.hooks.then(|| handler.clone()))));
    vec![
        json_file::part(settings.clone(), "MCP entry", vec![server]),
        Part::own_file(folder(setup).join("policies/moot.toml"), "allow rules", policy(setup)),
        json_file::part(settings, "hooks", hooks.into()).optional(),
    ]
}

/// Allows moot's tools by name, where `trust` in the server's entry would allow any.
fn policy(setup: &Setup) -> String {
    format!(
        "# {SIGNATURE}; `moot uninstall` removes it.\n\
         [[rule]]\nmcpName = \"moot\"\ntoolName = {}\ndecision = \"allow\"\npriority = 100\n",
        json!(setup.tools)
    )
}
