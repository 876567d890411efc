//! What moot puts in OpenCode's files. It is the same for both versions, so it outlasts an upgrade.

use std::path::{Path, PathBuf};
use std::process::Command;

use agentmoot_host::{Home, file};
use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::{Code, Error, Result};
use serde_json::{Value, json};

use crate::json_file::{self, Content, Entry, read};
use crate::{Intent, Part, Setup, apply, variable};

const PLUGIN_SOURCE: &str = include_str!("plugin/tui.ts");
/// OpenCode 2 finds the plugin here by itself, and OpenCode 1 must be told.
const PLUGIN: &str = "./plugins/moot/tui.ts";
/// Settings in a variable, which OpenCode lays over its files.
const INLINE: &str = "OPENCODE_CONFIG_CONTENT";
/// One more file of terminal settings, for OpenCode 1.
const TUI_FILE: &str = "OPENCODE_TUI_CONFIG";

pub fn folder(setup: &Setup) -> PathBuf {
    let chosen = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    chosen.unwrap_or_else(|| setup.user_home.join(".config")).join("opencode")
}

pub fn parts(setup: &Setup) -> Vec<Part> {
    [settings(setup)].into_iter().chain(plugin(setup, &folder(setup))).collect()
}

/// The file that has moot's entry already, or else the one that the user keeps.
fn settings_file(setup: &Setup) -> PathBuf {
    let [commented, plain] = ["opencode.jsonc", "opencode.json"].map(|name| folder(setup).join(name));
    if commented.exists() && read(&plain)["mcp"]["moot"].is_null() { commented } else { plain }
}

fn settings(setup: &Setup) -> Part {
    let path = settings_file(setup);
    // In code mode a tool's result goes to a script, which could drop mail that then counts as read.
    let mut server = json!({ "type": "local", "command": [setup.program, "mcp"], "codemode": false });
    if setup.moot_home.is_some() {
        server["environment"] = setup.environment();
    }
    let server = Entry { within: &["mcp"], name: "moot".into(), content: Content::Value(server) };
    let old = read(&path)["permission"].take();
    let is_moots = |name: &String| match old.get(name) {
        // A rule that the user has made stricter is theirs.
        Some(rule) => rule == "allow",
        None => !old.is_string() && strict_rule(&old).is_none(),
    };
    let rules = setup.tools.iter().map(|tool| format!("moot_{tool}")).filter(is_moots);
    let rules = rules.map(|name| Entry { within: &["permission"], name, content: Content::Value("allow".into()) });
    json_file::part(path, "MCP entry and allow rules", [server].into_iter().chain(rules).collect())
}

/// The user's rule that holds back all of moot's tools. Rules of moot's would come later, and so overrule it.
fn strict_rule(permission: &Value) -> Option<&Value> {
    let rule = if permission.is_string() { Some(permission) } else { permission.get("moot_*") };
    rule.filter(|rule| *rule != "allow")
}

/// Whether an agent can read its mail without asking its person.
pub fn rules(setup: &Setup) -> Result<()> {
    let path = settings_file(setup);
    let permission = &read(&path)["permission"];
    match strict_rule(permission).filter(|_| permission["moot_inbox"] != "allow") {
        None => Ok(()),
        Some(rule) => Err(Code::Forbidden.error(
            format!("your own rule in {} sets moot's tools to {rule}", path.display()),
            "To let agents read and answer unasked, make \"permission\" an object that ends with \"moot_inbox\": \
             \"allow\", \"moot_send\": \"allow\".",
        )),
    }
}

/// The plugin's source, and OpenCode 1's entry for it.
fn plugin(setup: &Setup, folder: &Path) -> [Part; 2] {
    let moot = format!("const MOOT = {}", json!({ "program": setup.program, "environment": setup.environment() }));
    let lines = PLUGIN_SOURCE.lines().map(|line| if line.starts_with("declare const MOOT") { &moot } else { line });
    let source = lines.flat_map(|line| [line, "\n"]).collect();
    let content = Content::Elements { wanted: vec![PLUGIN.into()], is_ours: |entry| entry == PLUGIN };
    let entry = Entry { within: &[], name: "plugin".into(), content };
    [
        Part::own_file(folder.join(PLUGIN).components().collect(), "plugin", source),
        // OpenCode 1 reads `tui.json` as well, but OpenCode 2 would copy that into settings of its own.
        json_file::part(folder.join("tui.jsonc"), "plugin entry", vec![entry]),
    ]
}

/// What is not installed goes in variables, and the plugin in moot's own folder.
pub fn launch(setup: &Setup) -> Result<Command> {
    let mut command = Command::new("opencode");
    if parts(setup).iter().all(Part::is_installed) {
        return Ok(command);
    }
    let is_first_version = version()?.starts_with("1.");
    let mut inline = (settings(setup).edit)(variable(INLINE).as_deref(), Intent::Install)?.unwrap_or_default();
    // Two plugins would make two agents, so one from an older install has to do.
    let [source, entry] = plugin(setup, &folder(setup));
    if !(source.path.exists() && (entry.is_installed() || !is_first_version)) {
        let home = Home::from_env()?;
        home.create()?;
        let own = home.folder().join("opencode");
        apply(&plugin(setup, &own).map(|part| ("opencode", part)), Intent::Install, false)?;
        match (is_first_version, variable(TUI_FILE)) {
            (true, Some(_)) => {
                let problem = format!("{TUI_FILE} is set, and moot needs it to load its plugin");
                return Err(Code::Conflict.error(problem, "Unset it, or run `moot install opencode`."));
            }
            (true, None) => drop(command.env(TUI_FILE, own.join("tui.jsonc"))),
            (false, _) => {
                // A listed plugin reaches the terminal only by way of the server, which needs a half of its own.
                file::replace(&own.join("plugins/moot/index.ts"), "export default { id: \"moot\", setup() {} }\n")?;
                let wanted = vec![own.join("plugins/moot").to_string_lossy().into()];
                let content = Content::Elements { wanted, is_ours: |_| false };
                let listed =
                    json_file::part(INLINE.into(), "", vec![Entry { within: &[], name: "plugin".into(), content }]);
                inline = (listed.edit)(Some(&inline), Intent::Install)?.unwrap_or_default();
            }
        }
    }
    // OpenCode 2's shared service would ignore the variable, or else keep it for later terminals.
    command.args((!is_first_version).then_some("--standalone")).env(INLINE, inline);
    Ok(command)
}

fn version() -> Result<String> {
    let output = Command::new("opencode").arg("--version").output();
    let printed = output.map_err(|cause| Error::io("run opencode", cause))?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let version = printed.trim().trim_start_matches(|c: char| !c.is_ascii_digit());
    let unknown = || Code::Unavailable.error("`opencode --version` gave no version", "Check that OpenCode starts.");
    (!version.is_empty()).then(|| version.into()).ok_or_else(unknown)
}

pub fn checks(setup: &Setup) -> Vec<Check> {
    let path = settings_file(setup);
    let switched_off = if read(&path)["mcp"]["moot"]["enabled"] == false {
        Err(Code::Forbidden.error(format!("moot is disabled in {}", path.display()), "Remove its \"enabled\" key."))
    } else if variable("OPENCODE_PURE").is_some_and(|pure| pure == "1" || pure.eq_ignore_ascii_case("true")) {
        Err(Code::Forbidden.error("OPENCODE_PURE keeps OpenCode 1 from loading moot's plugin", "Unset it."))
    } else {
        rules(setup).map(|()| "none turns moot off".into())
    };
    vec![Check::of("opencode switches", switched_off).mild()]
}
