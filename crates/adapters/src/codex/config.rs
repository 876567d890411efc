//! moot's entry in Codex's `config.toml`. Everything else stays as written.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agentmoot_host::file;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use crate::setup::Problem;
use crate::{Intent, Part, Setup};

pub const FILE: &str = "config.toml";
/// The setting for how long Codex keeps a thread that nobody looks at.
pub const UNLOAD_DELAY: &str = "thread_unload_delay_secs";
const SERVERS: &str = "mcp_servers";
/// The name of moot's entry.
pub const SERVER: &str = "moot";
/// Longer than any wait of moot's. Codex's default differs between versions.
const TOOL_SECONDS: i64 = 120;

#[derive(Clone)]
pub struct Entry {
    program: String,
    moot_home: Option<String>,
    tools: Vec<&'static str>,
}

impl Entry {
    pub fn new(setup: &Setup) -> Self {
        Self { program: setup.program.clone(), moot_home: setup.moot_home.clone(), tools: setup.tools.clone() }
    }

    pub fn part(self, path: PathBuf) -> Part {
        Part::entries(path, "MCP entry and allow rules", str::is_empty, move |old, intent| self.edit(old, intent))
    }

    /// The entry as Codex's `-c` option takes it.
    pub fn setting(&self) -> String {
        let mut entry = InlineTable::new();
        self.fill(&mut entry).expect("an empty entry has nothing in the way");
        format!("{SERVERS}.{SERVER}={entry}")
    }

    /// The new text, or `None` if the old one says what it should.
    fn edit(&self, old: &str, intent: Intent) -> Result<Option<String>, Problem> {
        let text = old.trim_start_matches('\u{feff}');
        let mut config: DocumentMut = text.parse().map_err(|cause: toml_edit::TomlError| {
            // The error's own display would quote the line, which may hold a key.
            let line = cause.span().and_then(|span| text.get(..span.start)).map_or(1, |read| read.split('\n').count());
            format!("it is not TOML (line {line}: {})", cause.message().trim())
        })?;
        let before = config.to_string();
        match intent {
            Intent::Install => {
                self.fill(table(table(config.as_table_mut(), SERVERS, implied())?, SERVER, Table::new())?)?
            }
            Intent::Remove => {
                config.get_mut(SERVERS).and_then(Item::as_table_like_mut).and_then(|servers| servers.remove(SERVER));
            }
        }
        let mut new = config.to_string();
        if new == before {
            return Ok(None);
        }
        // The library has its own ideas of line ends.
        if !text.is_empty() && !text.ends_with('\n') && new.ends_with('\n') {
            new.pop();
        }
        if text.contains("\r\n") {
            new = new.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Ok(Some(format!("{}{new}", &old[..old.len() - text.len()])))
    }

    /// What the user has added to the entry stays, and so does a stricter rule for a tool.
    fn fill(&self, entry: &mut dyn TableLike) -> Result<(), Problem> {
        set(entry, "command", &self.program);
        if list(entry, "args")?.get(0).and_then(|first| first.as_str()) != Some("mcp") {
            entry.insert("args", value(Array::from_iter(["mcp"])));
        }
        // Codex strips its servers' environment.
        match &self.moot_home {
            Some(home) => set(table(entry, "env", dotted())?, "MOOT_HOME", home),
            None => {
                drop(entry.get_mut("env").and_then(Item::as_table_like_mut).and_then(|env| env.remove("MOOT_HOME")))
            }
        }
        let passed = list(entry, "env_vars")?;
        if !passed.iter().any(|name| name.as_str() == Some("CODEX_HOME")) {
            passed.push("CODEX_HOME");
        }
        entry.entry("tool_timeout_sec").or_insert(value(TOOL_SECONDS));
        for tool in &self.tools {
            table(table(entry, "tools", dotted())?, tool, dotted())?.entry("approval_mode").or_insert(value("approve"));
        }
        Ok(())
    }
}

/// Whether the person has switched moot's entry off.
pub fn is_disabled(text: &str) -> bool {
    let enabled = |config: DocumentMut| config.get(SERVERS)?.get(SERVER)?.get("enabled")?.as_bool();
    text.parse().ok().and_then(enabled) == Some(false)
}

pub fn unload_delay(folder: &Path) -> Duration {
    let text = file::read(&folder.join(FILE)).ok().flatten().unwrap_or_default();
    let seconds = |config: DocumentMut| config.get(UNLOAD_DELAY)?.as_integer()?.try_into().ok();
    Duration::from_secs(text.parse().ok().and_then(seconds).unwrap_or(60))
}

fn set(table: &mut dyn TableLike, key: &str, text: &str) {
    if table.get(key).and_then(Item::as_str) != Some(text) {
        table.insert(key, value(text));
    }
}

fn table<'a>(outer: &'a mut dyn TableLike, key: &str, new: Table) -> Result<&'a mut dyn TableLike, Problem> {
    if !outer.contains_key(key) {
        outer.insert(key, Item::Table(new));
    }
    outer.get_mut(key).and_then(Item::as_table_like_mut).ok_or_else(|| format!("{key:?} is not a table"))
}

fn list<'a>(outer: &'a mut dyn TableLike, key: &str) -> Result<&'a mut Array, Problem> {
    outer.entry(key).or_insert(value(Array::new())).as_array_mut().ok_or_else(|| format!("{key:?} is not a list"))
}

/// A table with no header of its own, which so vanishes with its last member.
fn implied() -> Table {
    let mut table = Table::new();
    table.set_implicit(true);
    table
}

fn dotted() -> Table {
    let mut table = Table::new();
    table.set_dotted(true);
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> Entry {
        Entry { program: "/it's \"here\"/moot".into(), moot_home: Some("/m".into()), tools: vec!["send", "inbox"] }
    }

    #[test]
    fn removal_restores_a_file_however_it_is_laid_out() {
        for old in [
            "",
            "# only a comment\n",
            "model = 'x' # no final line end",
            "\u{feff}model = 'x'\r\n\r\n[tui]\r\na = 1\r\n",
            "[mcp_servers]\n\n[tui] # last\n# end\n",
            "[mcp_servers.a]\ncommand = 'a'\n\n# about b\n[b]\n",
            "mcp_servers.a.command = 'a'\n",
            "mcp_servers = { a = { command = 'a' } }\n",
        ] {
            let installed = entry().edit(old, Intent::Install).unwrap().unwrap();
            let config: DocumentMut = installed.parse().unwrap();
            assert_eq!(config[SERVERS][SERVER]["command"].as_str(), Some(&*entry().program), "{installed}");
            assert_eq!(entry().edit(&installed, Intent::Install), Ok(None), "{installed}");
            assert_eq!(entry().edit(&installed, Intent::Remove).unwrap().unwrap(), old);
        }
    }

    #[test]
    fn the_users_choices_in_the_entry_outlast_an_install() {
        let old = "[mcp_servers.moot]\ncommand = '/old'\nargs = ['mcp', '--as', 'b']\nenv = { A = '1' }\n\
                   [mcp_servers.moot.tools.send]\napproval_mode = 'prompt'\n";
        let config: DocumentMut = entry().edit(old, Intent::Install).unwrap().unwrap().parse().unwrap();
        let new = &config[SERVERS][SERVER];
        assert_eq!(new["args"].as_array().unwrap().len(), 3);
        assert_eq!([&new["env"]["A"], &new["env"]["MOOT_HOME"]].map(Item::as_str), [Some("1"), Some("/m")]);
        let modes = ["send", "inbox"].map(|tool| new["tools"][tool]["approval_mode"].as_str());
        assert_eq!(modes, [Some("prompt"), Some("approve")]);
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_not_quoted() {
        let problem = entry().edit("a = 1\nkey = SECRET\n", Intent::Install).unwrap_err();
        assert!(problem.contains("line 2") && !problem.contains("SECRET"), "{problem}");
    }
}
