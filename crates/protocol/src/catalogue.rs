//! Every operation, declared once. Its CLI verb, MCP schema and reference entry derive from here.

use std::sync::LazyLock;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::render::{Page, Render};
use crate::{Code, Error, Name, Result, Span, nearest, ops, wire};

/// The version of every JSON document that moot prints.
pub const SCHEMA_VERSION: u32 = 1;

/// An operation, as the struct of its input.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Args + Send + 'static {
    const SPEC: Spec;
    type Output: Serialize + DeserializeOwned + Render;

    /// Refuses what the input's types let through. Front and daemon both run it.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The argument for which a `-` on the command line means standard input.
    fn text(&mut self) -> Option<&mut String> {
        None
    }

    /// How long the daemon may hold the call before it answers.
    fn wait(&self) -> Span {
        Span::ZERO
    }

    /// For a stream: the call that asks for what comes after `output`.
    fn then(&self, _output: &Self::Output) -> Option<Self> {
        None
    }
}

/// What is known of an operation without running it. It starts as a read, for the person alone.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// The command's words, joined by dots.
    pub name: &'static str,
    pub doc: &'static str,
    /// A command line, without the leading `moot`.
    pub example: &'static str,
    pub site: Site,
    pub effect: Effect,
    pub callers: &'static [Caller],
    /// An agent may call it too, if its person has given it the `admin` toolset.
    pub delegable: bool,
    /// Its processes and files are moot's own, so an agent needs no approval for it.
    pub contained: bool,
    pub destructive: bool,
    pub stream: bool,
}

/// Where an operation runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Site {
    Front,
    Daemon,
    Hub,
}

/// What an operation can change: nothing, the mesh, or files and processes of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Read,
    Mesh,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Caller {
    Agent,
    Person,
    /// A person who administers what it changes. The mesh holds them to that.
    Admin,
}

impl Spec {
    pub const fn new(site: Site, name: &'static str, doc: &'static str, example: &'static str) -> Self {
        Self {
            name,
            doc,
            example,
            site,
            effect: Effect::Read,
            callers: &[Caller::Person],
            delegable: false,
            contained: false,
            destructive: false,
            stream: false,
        }
    }

    pub const fn for_agents(self) -> Self {
        Self { callers: &[Caller::Agent, Caller::Person], ..self }
    }

    pub const fn for_admins(self) -> Self {
        Self { callers: &[Caller::Admin], ..self }
    }

    pub const fn in_admin_toolset(self) -> Self {
        Self { delegable: true, ..self.for_admins() }
    }

    pub const fn changes(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub const fn contained(self) -> Self {
        Self { contained: true, ..self }
    }

    pub const fn destructive(self) -> Self {
        Self { destructive: true, ..self }
    }

    pub const fn stream(self) -> Self {
        Self { stream: true, ..self }
    }

    /// The command, as typed after `moot`.
    pub fn command(&self) -> String {
        self.name.replace('.', " ")
    }

    /// The first word of its name.
    pub fn family(&self) -> &'static str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Whether an agent needs its person's approval, or a grant, to run it.
    pub fn needs_grant(&self) -> bool {
        self.effect == Effect::Host && !self.contained && self.callers.contains(&Caller::Agent)
    }

    pub fn permit(&self, caller: Caller) -> Result<()> {
        if caller != Caller::Agent || self.callers.contains(&caller) {
            return Ok(());
        }
        Err(Code::Forbidden.error(
            format!("only a person may run `{}`, and this is an agent", self.name),
            format!("Ask your person to run `moot {}` in a terminal of their own.", self.command()),
        ))
    }
}

/// A checked input in its wire form.
#[derive(Clone, Debug)]
pub struct Input {
    pub spec: &'static Spec,
    pub bytes: Vec<u8>,
    pub wait: Span,
    /// The mesh that the caller has named.
    pub mesh: Option<Name>,
}

impl Input {
    /// With no arguments, for a call that the daemon will refuse before it looks at them.
    pub fn bare(spec: &'static Spec) -> Self {
        Self { spec, bytes: Vec::new(), wait: Span::ZERO, mesh: None }
    }

    pub fn of<O: Operation>(op: &O) -> Result<Self> {
        op.check()?;
        let bytes = wire::encode(op);
        if bytes.len() > crate::limits::INPUT {
            let problem = format!("the arguments of `{}` are over the limit of 1 MiB", O::SPEC.name);
            return Err(Code::TooLarge.error(problem, "Send less at a time."));
        }
        Ok(Self { spec: &O::SPEC, bytes, wait: op.wait(), mesh: None })
    }
}

/// Reads an input from its wire form.
pub fn open<O: Operation>(bytes: &[u8]) -> Result<O> {
    let op: O = wire::decode(bytes)?;
    op.check().map(|()| op)
}

/// Reads standard input, for a text argument of `-`.
pub type Stdin = fn() -> Result<String>;

/// An operation with its types erased, for fronts that serve all of them alike.
#[derive(Clone, Copy)]
pub struct Entry {
    pub spec: &'static Spec,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub arguments: fn(Command) -> Command,
    pub from_arguments: fn(&ArgMatches, Stdin) -> Result<Input>,
    pub from_json: fn(&str) -> Result<Input>,
    pub arguments_to_json: fn(input: &[u8]) -> Result<String>,
    pub render: fn(output: &[u8], &mut Page) -> Result<()>,
    pub to_json: fn(output: &[u8]) -> Result<String>,
    pub then: fn(&Input, output: &[u8]) -> Result<Option<Input>>,
}

impl Entry {
    pub const fn of<O: Operation>() -> Self {
        Self {
            spec: &O::SPEC,
            schema: O::json_schema,
            // clap would take the struct's own doc comment for the command's.
            arguments: |command| {
                O::augment_args(command)
                    .about(O::SPEC.doc)
                    .long_about(None)
                    .after_help(format!("Example: moot {}", O::SPEC.example))
            },
            from_arguments: |matches, stdin| {
                let mut op = <O as FromArgMatches>::from_arg_matches(matches).map_err(Error::internal)?;
                if let Some(text) = op.text().filter(|text| *text == "-") {
                    *text = stdin()?;
                }
                Input::of(&op)
            },
            from_json: |json| Input::of(&from_json::<O>(O::SPEC.name, json)?),
            arguments_to_json: |input| given_arguments(&open::<O>(input)?),
            render: |output, page| wire::decode::<O::Output>(output).map(|output| output.render(page)),
            to_json: |output| wire::decode::<O::Output>(output).map(|output| to_json(&output)),
            then: |input, output| {
                let next = open::<O>(&input.bytes)?.then(&wire::decode(output)?);
                next.map(|next| Ok(Input { mesh: input.mesh.clone(), ..Input::of(&next)? })).transpose()
            },
        }
    }
}

pub fn entries() -> &'static [Entry] {
    static ALL: LazyLock<Vec<Entry>> = LazyLock::new(|| ops::FAMILIES.concat());
    &ALL
}

pub fn entry(name: &str) -> Result<&'static Entry> {
    entries().iter().find(|entry| entry.spec.name == name).ok_or_else(|| {
        let hint = match nearest(name, entries(), |entry| entry.spec.name) {
            Some(close) => format!("Did you mean {:?}?", close.spec.name),
            None => "`find` searches the operations, and `moot ops` lists them.".into(),
        };
        Code::NotFound.error(format!("no operation named {:?}", crate::quote::start(name, 80)), hint)
    })
}

/// Reads the arguments of the operation or tool `name`. A misspelt one is refused, not dropped.
pub fn from_json<'a, T: Deserialize<'a>>(name: &str, json: &'a str) -> Result<T> {
    let refuse = |problem: String| {
        Code::InvalidInput.error(problem.trim_end_matches('.'), format!("`find` shows the arguments of {name}."))
    };
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string());
    let mut parser = serde_json::Deserializer::from_str(json);
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut parser, &mut note));
    match (read, unknown) {
        (_, Some(key)) => Err(refuse(format!("{name} has no argument {:?}", crate::quote::start(&key, 80)))),
        (Ok(value), None) => Ok(value),
        (Err(error), None) => {
            let problem = error.to_string();
            let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(cause, _)| cause);
            Err(refuse(crate::quote::start(problem, 400).into()))
        }
    }
}

/// One JSON document, with its `schema_version`.
pub fn to_json(body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Document<T> {
        schema_version: u32,
        #[serde(flatten)]
        body: T,
    }
    serde_json::to_string(&Document { schema_version: SCHEMA_VERSION, body }).expect("an output is a struct")
}

/// As JSON, without those that were left out, among which a person could miss the one that matters.
fn given_arguments(op: &impl Serialize) -> Result<String> {
    use serde_json::Value;
    let mut arguments = serde_json::to_value(op).map_err(Error::internal)?;
    if let Value::Object(all) = &mut arguments {
        all.retain(|_, value| ![Value::Null, false.into(), Value::Array(Vec::new())].contains(value));
    }
    Ok(arguments.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_used_twice_or_is_also_a_family() {
        for (index, entry) in entries().iter().enumerate() {
            let (name, family) = (entry.spec.name, format!("{}.", entry.spec.name));
            assert!(entries()[..index].iter().all(|other| other.spec.name != name), "{name}");
            assert!(entries().iter().all(|other| !other.spec.name.starts_with(&family)), "{name}");
        }
    }

    #[test]
    fn a_misspelt_argument_is_named() {
        let error = (entry("send").unwrap().from_json)(r#"{"to": "a", "text": "x", "replyTo": "y"}"#).unwrap_err();
        assert_eq!(error.message, "send has no argument \"replyTo\"");
    }
}
