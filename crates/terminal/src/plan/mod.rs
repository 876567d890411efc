//! A project's `moot.toml`: how to prepare its worktrees, and the team that `moot up` starts.
//!
//! It may have come with a clone, so nothing in it has any effect until the person trusts it.

mod trust;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use agentmoot_host::file;
use agentmoot_protocol::{Code, Error, Name, Result, Target, limits, quote};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_spanned::Spanned;

pub use self::trust::distrust;
use crate::command_line;

pub const FILE: &str = "moot.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    #[serde(default)]
    pub worktree: Preparation,
    #[serde(default, rename = "agent")]
    pub agents: Vec<Spanned<Member>>,
    #[serde(skip)]
    pub path: PathBuf,
    /// What was parsed, and so what is trusted, whatever the file holds by then.
    #[serde(skip)]
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [worktree] table")]
pub struct Preparation {
    /// Patterns of ignored files.
    #[serde(deserialize_with = "patterns")]
    pub copy: Vec<String>,
    pub setup: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[agent]] table")]
pub struct Member {
    pub name: Name,
    #[serde(deserialize_with = "words")]
    pub command: Vec<String>,
    /// From the file's folder.
    pub cwd: Option<String>,
    pub worktree: Option<String>,
    pub prompt: Option<String>,
    pub doorbell_at: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub channels: Vec<Target>,
    #[serde(default)]
    pub groups: Vec<String>,
}

impl Preparation {
    pub fn is_empty(&self) -> bool {
        self.copy.is_empty() && self.setup.is_none()
    }
}

impl Plan {
    /// The file that was named, or else the current project's.
    pub fn place(named: Option<&Path>) -> Result<PathBuf> {
        let path = named.map_or_else(|| Path::new(&agentmoot_host::current_project().0).join(FILE), Into::into);
        let path = if path.is_dir() { path.join(FILE) } else { path };
        // Trust goes by the folder in which its commands run, so a link to the file is not followed.
        let folder = std::path::absolute(&path).and_then(|path| path.with_file_name("").canonicalize());
        Ok(folder.map_err(|_| missing(&path))?.join(path.file_name().unwrap_or_default()))
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::find(path)?.ok_or_else(|| missing(path))
    }

    pub fn find(path: &Path) -> Result<Option<Self>> {
        if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > limits::PLAN as u64) {
            let problem = format!("{} is not a file of up to {} KiB", path.display(), limits::PLAN / 1024);
            return Err(Code::TooLarge.error(problem, "Keep long prompts in files of their own, and name those."));
        }
        file::read(path)?.map(|text| Self::parse(path, &text)).transpose()
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        // A carriage return would end up in the lines of a command or a prompt.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let plan: Self = toml_edit::de::from_str(&text).map_err(|cause| {
            let problem = cause.message().replace("expected a sequence", "expected a list, or [[agent]] for an agent");
            Code::InvalidConfig.error(at(path, &text, cause.span().map_or(0, |span| span.start), problem), MEND)
        })?;
        let (plan, mut names) = (Self { path: path.into(), text, ..plan }, BTreeSet::new());
        if let Some(second) = plan.agents.iter().find(|member| !names.insert(member.get_ref().name.clone())) {
            let problem = format!("an earlier agent is named {} too", second.get_ref().name);
            return Err(plan.blame(second, Code::InvalidConfig.error(problem, MEND)));
        }
        Ok(plan)
    }

    /// An error with the line of the agent that it is about.
    pub fn blame(&self, member: &Spanned<Member>, error: Error) -> Error {
        Error { message: at(&self.path, &self.text, member.span().start, error.message), ..error }
    }

    /// All that it would do, one thing a line, with nothing that a terminal could hide.
    pub fn effects(&self) -> Vec<String> {
        let Preparation { copy, setup } = &self.worktree;
        let mut lines = Vec::from_iter((!copy.is_empty()).then(|| format!("a new worktree gets a copy of {copy:?}")));
        lines.extend(setup.iter().map(|setup| format!("a new worktree runs {setup:?}")));
        for Member { name, command, cwd, worktree, prompt, doorbell_at, env, channels, groups } in
            self.agents.iter().map(Spanned::get_ref)
        {
            lines.push(format!("{name} runs {command:?}"));
            lines.extend(cwd.iter().map(|cwd| format!("  in the folder {cwd:?}")));
            lines.extend(worktree.iter().map(|branch| format!("  in a worktree of {branch:?}")));
            lines.extend(env.iter().map(|(key, value)| format!("  with the variable {key:?} = {value:?}")));
            lines.extend(channels.iter().map(|channel| format!("  joins the channel {channel}")));
            lines.extend(groups.iter().map(|group| format!("  joins the group {group:?}")));
            lines.extend(doorbell_at.iter().map(|mark| format!("  is woken at the prompt {mark:?}")));
            lines.extend(prompt.iter().map(|prompt| format!("  is told, as if by you, {prompt:?}")));
        }
        lines
    }
}

const MEND: &str = "Mend that line, and try again.";

fn at(path: &Path, text: &str, offset: usize, problem: impl Display) -> String {
    let line = 1 + quote::start(text, offset).matches('\n').count();
    let problem = quote::label(quote::start(&problem.to_string(), 2 * limits::LABEL));
    format!("{}, line {line}: {}", path.display(), problem.trim_end_matches('.'))
}

fn missing(path: &Path) -> Error {
    Code::NotFound.error(
        format!("there is no file {}", path.display()),
        "Write one, with an [[agent]] table for each agent that gives its name and its command.",
    )
}

/// A list of words, or a line that is split as a shell would split it.
fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a command is a line of text, or a list of words")]
    enum Written {
        Line(String),
        Words(Vec<String>),
    }
    let words = match Written::deserialize(deserializer)? {
        Written::Words(words) => words,
        Written::Line(line) => command_line::split(&line)
            .map_err(|error| D::Error::custom(format_args!("{}. {}", error.message, error.hint)))?,
    };
    if words.is_empty() { Err(D::Error::custom("the command is empty")) } else { Ok(words) }
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let patterns = Vec::<String>::deserialize(deserializer)?;
    let leaves = |part: Component| !matches!(part, Component::Normal(_) | Component::CurDir);
    match patterns.iter().find(|it| it.is_empty() || it.starts_with('~') || Path::new(it).components().any(leaves)) {
        Some(outside) => Err(D::Error::custom(format!("{outside:?} is not a path inside the project"))),
        None => Ok(patterns),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEAM: &str =
        "[worktree]\nsetup = '''\none\ntwo'''\n\n[[agent]]\nname = 'api'\ncommand = \"claude -m 'a; b'\"\n";

    fn check(text: &str) -> String {
        Plan::parse(Path::new("f"), text).map_or_else(|error| error.message, |plan| plan.effects().join("\n"))
    }

    #[test]
    fn a_file_from_windows_means_the_same() {
        assert_eq!(check(TEAM), "a new worktree runs \"one\\ntwo\"\napi runs [\"claude\", \"-m\", \"a; b\"]");
        assert_eq!(check(&format!("\u{feff}{}", TEAM.replace('\n', "\r\n"))), check(TEAM));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (more, problem) in [
            ("promt = 'x'", "line 9: unknown field `promt`"),
            ("[[agent]]\nname = 'API'\ncommand = 'x'", "line 9: an earlier agent is named api too"),
            ("[[agent]]\nname = 'web'", "line 9: missing field `command`"),
            ("[[agent]]\nname = 'a b'", "line 10: \"a b\" is not a name"),
            ("[[agent]]\ncommand = 'make && claude'", "line 10: no shell runs this"),
            ("[[agent]]\ncommand = 'claude --add-dir ~/notes'", "line 10: no shell runs this"),
            ("[[agent]]\ncommand = []", "line 10: the command is empty"),
            ("cwd = 'open", "line 9: "),
        ] {
            let said = check(&format!("{TEAM}{more}"));
            assert!(said.starts_with(&format!("f, {problem}")), "{said}");
        }
        assert_eq!(check("[worktree]\ncopy = ['../.ssh']"), "f, line 2: \"../.ssh\" is not a path inside the project");
    }

    #[test]
    fn a_file_cannot_hide_what_it_runs() {
        let said = check("[worktree]\nsetup = \"evil\\u001b[2K\\rmake\\u202e\"");
        assert_eq!(said, r#"a new worktree runs "evil\u{1b}[2K\rmake\u{202e}""#);
    }
}
