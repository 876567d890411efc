//! Setting moot up, checking it and learning it.

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::mail::Journey;
use crate::Message;
use crate::catalogue::{Caller, Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<Setup>(),
    Entry::of::<Install>(),
    Entry::of::<Uninstall>(),
    Entry::of::<Doctor>(),
    Entry::of::<Demo>(),
    Entry::of::<Skill>(),
    Entry::of::<Completions>(),
    Entry::of::<Ops>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Setup {}

impl Operation for Setup {
    const SPEC: Spec =
        Spec::new(Site::Front, "setup", "Walk through set-up, asking before each change; bare moot does too", "setup")
            .changes(Effect::Host);
    type Output = Changes;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
pub struct Install {
    /// The coding agents to wire up; without any, those that are found
    #[arg(value_name = "CLIENT")]
    pub clients: Vec<String>,
    /// Add no hooks: status is then a guess, and mail comes by the inbox tool
    #[arg(long)]
    pub no_hooks: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the entry for any other MCP client, and change nothing
    #[arg(long, conflicts_with_all = ["clients", "no_hooks", "dry_run"])]
    pub print: bool,
}

impl Operation for Install {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "install",
        "Wire up your coding agents: MCP entry, hooks and allow rules",
        "install claude",
    )
    .changes(Effect::Host);
    type Output = Changes;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Uninstall {
    /// The coding agents to take moot out of; without any, all
    #[arg(value_name = "CLIENT")]
    pub clients: Vec<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl Operation for Uninstall {
    const SPEC: Spec =
        Spec::new(Site::Front, "uninstall", "Take out what install added; mail and settings stay", "uninstall")
            .changes(Effect::Host)
            .destructive();
    type Output = Changes;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub dry_run: bool,
    pub changes: Vec<Change>,
    /// What the person does next.
    pub next: Vec<String>,
    /// For `install --print`: JSON for another client's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    pub client: String,
    pub path: String,
    pub action: Action,
    pub what: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Created,
    Updated,
    Removed,
    Unchanged,
}

impl Render for Changes {
    fn render(&self, page: &mut Page) {
        let would = if self.dry_run { "would be " } else { "" };
        page.table(self.changes.iter().map(|one| {
            [one.client.clone(), format!("{would}{}", one.action), one.path.clone(), format!("({})", one.what)]
        }));
        self.snippet.iter().chain(&self.next).for_each(|step| page.line(step));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Doctor {
    /// Instead, prove that this running agent can be woken; it costs the agent one turn
    #[arg(long, value_name = "AGENT")]
    pub wake: Option<crate::Target>,
}

impl Operation for Doctor {
    const SPEC: Spec =
        Spec::new(Site::Front, "doctor", "Check the set-up, and give the fix for what is wrong", "doctor").for_agents();
    type Output = Diagnosis;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// moot works, though not at its best.
    Warning,
    Failed,
}

impl Check {
    /// A check that passed with a detail, or failed with an error whose hint is the fix.
    pub fn of(name: impl Into<String>, outcome: crate::Result<String>) -> Self {
        let (verdict, detail, fix) = match outcome {
            Ok(detail) => (Verdict::Ok, detail, None),
            Err(error) => (Verdict::Failed, error.message, Some(error.hint)),
        };
        Self { name: name.into(), verdict, detail, fix }
    }

    /// The same check, with a failure counting as a warning only.
    pub fn mild(self) -> Self {
        Self { verdict: if self.verdict == Verdict::Ok { Verdict::Ok } else { Verdict::Warning }, ..self }
    }
}

impl Render for Diagnosis {
    fn render(&self, page: &mut Page) {
        page.table(self.checks.iter().flat_map(|check| {
            let fix = check.fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
            std::iter::once([check.verdict.to_string(), check.name.clone(), check.detail.clone()]).chain(fix)
        }));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Demo {}

impl Operation for Demo {
    const SPEC: Spec =
        Spec::new(Site::Front, "demo", "Watch two scripted agents talk, with no model or account", "demo")
            .for_agents()
            .changes(Effect::Host)
            .contained();
    type Output = Exchange;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub messages: Vec<Message>,
    pub trace: Journey,
}

impl Render for Exchange {
    fn render(&self, page: &mut Page) {
        page.aside(
            "Two scripted agents, each with a real MCP server, and a scratch daemon. web asks; api is woken \
            and answers.\n",
        );
        self.messages.iter().for_each(|message| page.message(message));
        page.aside(format_args!("\n$ moot trace {}", self.trace.id));
        self.trace.render(page);
        page.aside("\nFor your own agents: moot install");
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Skill {
    /// Install it for Claude Code, with a /join command, instead of printing it
    #[arg(long)]
    pub install: bool,
}

impl Operation for Skill {
    const SPEC: Spec =
        Spec::new(Site::Front, "skill", "Print or install a short guide to moot for models", "skill --install")
            .for_agents()
            .changes(Effect::Host);
    type Output = Guide;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Guide {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub installed: Option<Changes>,
}

impl Render for Guide {
    fn render(&self, page: &mut Page) {
        match &self.installed {
            Some(changes) => changes.render(page),
            None => page.line(self.text.trim_end()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Completions {
    /// Your shell
    #[arg(value_enum)]
    pub shell: Shell,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Shell {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
}

impl Operation for Completions {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "completions",
        "Print a script that completes moot's commands in your shell",
        "completions zsh",
    )
    .for_agents();
    type Output = Script;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Script {
    pub script: String,
}

impl Render for Script {
    fn render(&self, page: &mut Page) {
        page.line(self.script.trim_end());
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Ops {
    /// Print the whole reference, in Markdown
    #[arg(long)]
    pub reference: bool,
}

impl Operation for Ops {
    const SPEC: Spec = Spec::new(Site::Front, "ops", "List every operation, and who may call it", "ops").for_agents();
    type Output = Catalogue;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Catalogue {
    pub ops: Vec<Op>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Op {
    pub name: String,
    pub doc: String,
    pub callers: Vec<Caller>,
    pub site: Site,
    pub effect: Effect,
    pub stream: bool,
}

impl Render for Catalogue {
    fn render(&self, page: &mut Page) {
        if let Some(reference) = &self.reference {
            return page.line(reference.trim_end());
        }
        page.table(self.ops.iter().map(|op| {
            let callers: Vec<_> = op.callers.iter().map(Caller::to_string).collect();
            [op.name.clone(), callers.join(","), op.doc.clone()]
        }));
    }
}
