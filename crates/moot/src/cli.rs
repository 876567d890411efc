//! The command line, derived from the catalogue: `channel.create` is `moot channel create`.

use std::error::Error as _;
use std::ffi::OsString;
use std::io::{self, Read};

use agentmoot_protocol::catalogue::{self, Effect, Entry, Input, Operation, Site};
use agentmoot_protocol::ops::agents::Peers;
use agentmoot_protocol::ops::mail::{Send, check_size};
use agentmoot_protocol::ops::setup::Setup;
use agentmoot_protocol::ops::tui::Tui;
use agentmoot_protocol::{Code, Error, Id, Name, Result, limits};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command, value_parser};

const KEY: &str = "retry-key";

pub struct Invocation {
    pub entry: &'static Entry,
    pub input: Input,
    /// `--as`
    pub name: Option<Name>,
    /// `--mesh`
    pub mesh: Option<Name>,
    /// `--id`
    pub key: Option<Id>,
}

/// Every command. Each one's own arguments are built only if it is the one that runs.
pub fn command() -> Command {
    command_of(catalogue::entries().iter())
}

fn command_of(entries: impl Iterator<Item = &'static Entry>) -> Command {
    let global =
        |name: &'static str, help| Arg::new(name).long(name).global(true).help(help).help_heading("Everywhere");
    let mut root = Command::new("moot")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Lets coding agents message and wake each other")
        .after_help("Bare `moot` walks through set-up, and after that opens the TUI. `moot demo` shows it work.")
        .disable_help_subcommand(true)
        .arg(global("json", "Print one JSON object").action(ArgAction::SetTrue))
        .arg(
            global("as", "Speak as the agent of this name, making its mailbox on first use")
                .value_name("NAME")
                .value_parser(value_parser!(Name)),
        )
        .arg(global("mesh", "The mesh to use").value_name("NAME").value_parser(value_parser!(Name)));
    for entry in entries {
        root = match entry.spec.name.split_once('.') {
            None => root.subcommand(verb(entry.spec.name, entry)),
            Some((family, _)) if root.find_subcommand(family).is_some() => root,
            Some((family, _)) => root.subcommand(family_of(family)),
        };
    }
    root
}

fn family_of(family: &'static str) -> Command {
    let verbs = catalogue::entries()
        .iter()
        .filter_map(|entry| Some(verb(entry.spec.name.strip_prefix(family)?.strip_prefix('.')?, entry)));
    let command = Command::new(family).subcommand_required(true).arg_required_else_help(true).subcommands(verbs);
    let names: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
    let about = names.join(", ");
    command.about(about)
}

fn verb(name: &'static str, entry: &Entry) -> Command {
    let command = Command::new(name).about(entry.spec.doc).defer(entry.arguments);
    // `send` has a key of its own, which also gives the message its id.
    if entry.spec.effect == Effect::Mesh && entry.spec.site != Site::Front && entry.spec.name != Send::SPEC.name {
        return command.arg(
            Arg::new(KEY)
                .long("id")
                .value_name("KEY")
                .help("A key of your own: running this again with it changes nothing twice"),
        );
    }
    command
}

pub fn parse(arguments: Vec<OsString>) -> Result<Invocation> {
    // Building the commands that are not named would be much of a hook's time, and of a server's memory.
    let is_named =
        |entry: &&Entry| arguments.get(1).is_some_and(|word| entry.spec.name.split('.').next() == word.to_str());
    let named: Vec<_> = catalogue::entries().iter().filter(is_named).collect();
    let root = if named.is_empty() { command() } else { command_of(named.into_iter()) };
    let all = root.try_get_matches_from(arguments).map_err(explain)?;
    let (mut matches, mut words) = (&all, Vec::new());
    while let Some((word, inner)) = matches.subcommand() {
        words.push(word);
        matches = inner;
    }
    let mesh = matches.get_one("mesh").cloned();
    let name = matches.get_one("as").cloned();
    if words.is_empty() {
        let entry = catalogue::entry(match name.is_none() && agentmoot_adapters::inside().is_none() {
            true if !crate::commands::is_set_up() => Setup::SPEC.name,
            true if mesh.is_none() && crate::tui::is_possible(matches.get_flag("json")) => Tui::SPEC.name,
            _ => Peers::SPEC.name,
        })?;
        return Ok(Invocation { entry, input: (entry.from_json)("{}")?, name, mesh, key: None });
    }
    let entry = catalogue::entry(&words.join("."))?;
    let key = matches.try_get_one::<String>(KEY).ok().flatten().map(|key| Id::derived(key));
    Ok(Invocation { entry, input: (entry.from_arguments)(matches, read_text)?, name, mesh, key })
}

fn read_text() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(limits::TEXT as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Error::io("read standard input", cause))?;
    check_size(bytes.len())?;
    String::from_utf8(bytes)
        .map_err(|cause| not_utf8(format_args!("standard input, at byte {}", cause.utf8_error().valid_up_to())))
}

fn not_utf8(what: impl std::fmt::Display) -> Error {
    Code::InvalidInput
        .error(format!("invalid UTF-8 in {what}"), "Convert it to UTF-8, or send a path to the file instead.")
}

/// Turns clap's complaint into one of moot's errors. A request for help is answered here.
fn explain(problem: clap::Error) -> Error {
    if let Some(own) = problem.source().and_then(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    match problem.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            problem.exit()
        }
        ErrorKind::InvalidUtf8 => return not_utf8("an argument"),
        _ => {}
    }
    let text = problem.to_string();
    let mut paragraphs = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = paragraphs.next().unwrap_or_default();
    let typed = problem.get(ContextKind::InvalidSubcommand).map(|word| format!(".{word}"));
    let nested = typed.and_then(|ending| catalogue::entries().iter().find(|entry| entry.spec.name.ends_with(&ending)));
    let hint = nested.map_or_else(
        || paragraphs.collect::<Vec<_>>().join("\n"),
        |entry| format!("Did you mean `moot {}`?", entry.spec.command()),
    );
    Code::Usage.error(message, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses_as_its_own_operation() {
        for entry in catalogue::entries() {
            let words = shlex::split(&format!("moot {}", entry.spec.example)).unwrap();
            let parsed = parse(words.into_iter().map(Into::into).collect()).unwrap();
            assert_eq!(parsed.entry.spec.name, entry.spec.name);
        }
    }
}
