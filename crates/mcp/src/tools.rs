//! The tools: a few everyday operations by name, and `find` and `call` for all the rest. Every byte
//! of the list is in every request to the model.

use agentmoot_protocol::catalogue::{self, Caller, Effect, Entry, Input, Site};
use agentmoot_protocol::{Code, Name, Result};
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::find;

/// Each everyday tool, its operation, and the arguments that are worth their tokens.
const EVERYDAY: [(&str, &str, &[&str]); 5] = [
    ("send", "send", &["to", "text", "priority", "reply_to", "wait", "no_reply"]),
    ("inbox", "inbox", &["wait"]),
    ("peers", "peers", &["query"]),
    ("join", "channel.join", &["channel", "level", "role", "mentions"]),
    ("leave", "channel.leave", &["channel"]),
];

/// The toolset by which a person lets an agent administer channels. `all` does not include it.
pub(crate) const ADMIN: &str = "admin";

/// The names of the tools that every agent has.
pub fn default_names() -> Vec<&'static str> {
    EVERYDAY.iter().map(|(name, ..)| *name).chain(["find", "call"]).collect()
}

/// The operations that an agent can run through `call`.
pub(crate) fn callable() -> impl Iterator<Item = &'static Entry> {
    catalogue::entries()
        .iter()
        .filter(|entry| entry.spec.site != Site::Front && entry.spec.callers.contains(&Caller::Agent))
}

pub(crate) struct Tools(Vec<Tool>);

struct Tool {
    name: String,
    entry: &'static Entry,
    /// `None` shows them all.
    shown: Option<&'static [&'static str]>,
}

pub(crate) enum Action {
    Call(&'static Entry, Input),
    Say(String),
}

impl Tools {
    /// The everyday tools, and a tool for each operation of the families in `toolsets`.
    pub fn new(toolsets: &[String]) -> Result<Self> {
        let family = |entry: &Entry| entry.spec.family();
        if let Some(unknown) =
            toolsets.iter().find(|set| *set != "all" && *set != ADMIN && callable().all(|entry| family(entry) != *set))
        {
            let families: std::collections::BTreeSet<_> = callable().map(family).collect();
            return Err(Code::Usage.error(
                format!("no toolset named {unknown:?}"),
                format!("Choose from: all, {ADMIN}, {}.", Vec::from_iter(families).join(", ")),
            ));
        }
        let everyday = EVERYDAY.iter().map(|(name, op, shown)| {
            Ok(Tool { name: (*name).into(), entry: catalogue::entry(op)?, shown: Some(shown) })
        });
        let chosen = callable().filter(|entry| toolsets.iter().any(|set| set == "all" || set == family(entry)));
        let chosen = chosen.filter(|entry| EVERYDAY.iter().all(|(_, op, _)| *op != entry.spec.name));
        let delegated =
            catalogue::entries().iter().filter(|entry| entry.spec.delegable && toolsets.iter().any(|set| set == ADMIN));
        let chosen = chosen.chain(delegated);
        everyday
            .chain(chosen.map(|entry| Ok(Tool { name: entry.spec.name.replace('.', "_"), entry, shown: None })))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn list(&self) -> Vec<Value> {
        let describe = |name: &str, doc: &str, schema: Value, reads: bool, destroys: bool| {
            let annotations = if reads {
                json!({ "readOnlyHint": true })
            } else {
                json!({ "readOnlyHint": false, "destructiveHint": destroys })
            };
            json!({ "name": name, "description": doc, "inputSchema": schema, "annotations": annotations })
        };
        let named = self.0.iter().map(|Tool { name, entry, shown }| {
            describe(
                name,
                entry.spec.doc,
                schema(entry, *shown),
                entry.spec.effect == Effect::Read,
                entry.spec.destructive,
            )
        });
        let find = json!({ "type": "object", "properties": { "query": { "type": "string" } }, "required": ["query"] });
        let call = json!({
            "type": "object",
            "properties": { "op": { "type": "string" }, "args": { "type": "object" }, "mesh": { "type": "string" } },
            "required": ["op"],
        });
        let general = [
            describe(
                "find",
                "Search moot's other operations (history, trace, channels and more) in plain words",
                find,
                true,
                false,
            ),
            describe(
                "call",
                "Run an operation that find gave",
                call,
                false,
                callable().any(|entry| entry.spec.destructive),
            ),
        ];
        named.chain(general).collect()
    }

    /// What a call of a tool comes to, or `None` if there is no such tool.
    pub fn action(&self, name: &str, arguments: &str) -> Option<Result<Action>> {
        #[derive(Deserialize)]
        struct Find {
            #[serde(default)]
            query: String,
        }
        match name {
            "find" => Some(catalogue::from_json(name, arguments).map(|Find { query }| Action::Say(find::find(&query)))),
            "call" => Some(self.any_operation(arguments)),
            _ => self.0.iter().find(|tool| tool.name == name).map(|tool| operation(tool.entry, arguments)),
        }
    }

    fn any_operation(&self, arguments: &str) -> Result<Action> {
        #[derive(Deserialize)]
        struct Call<'a> {
            op: String,
            #[serde(borrow)]
            args: Option<&'a RawValue>,
            mesh: Option<Name>,
        }
        let Call { op, args, mesh } = catalogue::from_json("call", arguments)?;
        // Hints name commands, and a model may pass one on as it reads it.
        let op = op.trim_start_matches("moot ").replace(' ', ".");
        let entry =
            self.0.iter().find(|tool| tool.name == op).map_or_else(|| catalogue::entry(&op), |tool| Ok(tool.entry))?;
        // The daemon refuses it, and notes that in the audit trail.
        if entry.spec.permit(Caller::Agent).is_err()
            && self.0.iter().all(|tool| tool.entry.spec.name != entry.spec.name)
        {
            return Ok(Action::Call(entry, Input::bare(entry.spec)));
        }
        if entry.spec.site == Site::Front {
            return Err(Code::Forbidden.error(
                format!("`{op}` is a command, not a tool"),
                format!("Run `moot {}` in a shell.", entry.spec.command()),
            ));
        }
        (entry.from_json)(args.map_or("{}", RawValue::get)).map(|input| Action::Call(entry, Input { mesh, ..input }))
    }
}

fn operation(entry: &'static Entry, arguments: &str) -> Result<Action> {
    (entry.from_json)(arguments).map(|input| Action::Call(entry, input))
}

/// An operation's input schema, with only what tells a model something.
pub(crate) fn schema(entry: &Entry, shown: Option<&[&str]>) -> Value {
    let mut generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let whole = (entry.schema)(&mut generator).to_value();
    let fields = whole["properties"].as_object().into_iter().flatten();
    let fields = fields.filter(|(name, _)| shown.is_none_or(|shown| shown.contains(&name.as_str())));
    let properties: serde_json::Map<_, _> = fields.map(|(name, field)| (name.clone(), plain(field))).collect();
    let mut schema = json!({ "type": "object", "properties": properties });
    if let Some(required) = whole.get("required") {
        schema["required"] = required.clone();
    }
    schema
}

/// A field without its defaults, formats and nulls: an optional one is simply left out.
fn plain(field: &Value) -> Value {
    let kept = ["type", "enum", "items", "description"].into_iter().filter_map(|key| {
        let mut value = field.get(key)?.clone();
        if let Some(choices) = value.as_array_mut() {
            choices.retain(|choice| !choice.is_null() && choice != "null");
            if key == "type" {
                value = choices.pop()?;
            }
        }
        Some((key.to_string(), value))
    });
    Value::Object(kept.collect())
}
