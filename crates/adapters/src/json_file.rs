//! moot's entries in a client's JSON settings. Everything else stays as written: order, comments,
//! indentation and line ends.

use std::path::{Path, PathBuf};

use agentmoot_host::file;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use crate::setup::Problem;
use crate::{Intent, Part};

/// Something of moot's under the key `name`, in the object that `within` leads to.
pub struct Entry {
    pub within: &'static [&'static str],
    pub name: String,
    pub content: Content,
}

pub enum Content {
    /// The whole value is moot's. Keys that the user added to it stay.
    Value(Value),
    /// These are moot's elements of a list, and `is_ours` knows those of other installs.
    Elements { wanted: Vec<Value>, is_ours: fn(&Value) -> bool },
}

pub fn part(path: PathBuf, what: &'static str, entries: Vec<Entry>) -> Part {
    let is_blank = |text: &str| text.split_whitespace().eq(["{}"]);
    Part::entries(path, what, is_blank, move |old, intent| edit(old, &entries, intent))
}

/// The settings in a file, or null if there are none to read.
pub fn read(path: &Path) -> Value {
    file::read(path).ok().flatten().as_deref().and_then(parse).unwrap_or_default()
}

/// The settings in a text, as a value.
pub fn parse(text: &str) -> Option<Value> {
    tree(text.trim_start_matches('\u{feff}')).ok()?.to_serde_value()
}

/// Comments and trailing commas are tolerated, since clients do. Anything looser is a mistake.
fn tree(text: &str) -> Result<CstRootNode, Problem> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|cause| format!("it is not JSON ({cause})"))
}

/// The new text, or `None` if the old one says what it should.
fn edit(old: &str, entries: &[Entry], intent: Intent) -> Result<Option<String>, Problem> {
    let text = old.trim_start_matches('\u{feff}');
    let tree = tree(text)?;
    let root = tree.object_value_or_create().ok_or("it does not hold an object")?;
    let before = root.to_serde_value();
    for entry in entries {
        visit(&root, entry.within, entry, intent)?;
    }
    Ok((root.to_serde_value() != before).then(|| format!("{}{tree}", &old[..old.len() - text.len()])))
}

fn visit(object: &CstObject, within: &[&str], entry: &Entry, intent: Intent) -> Result<(), Problem> {
    let name = within.first().copied().unwrap_or(&entry.name);
    let old = object.get(name).and_then(|property| property.to_serde_value());
    let adds =
        intent == Intent::Install && !matches!(&entry.content, Content::Elements { wanted, .. } if wanted.is_empty());
    if old.is_none() && !adds {
        return Ok(());
    }
    let is_emptied = match (within, &entry.content) {
        ([_, deeper @ ..], _) => {
            let inner = object.object_value_or_create(name).ok_or_else(|| format!("{name:?} is not an object"))?;
            let had = inner.properties().len();
            visit(&inner, deeper, entry, intent)?;
            had > 0 && inner.properties().is_empty()
        }
        ([], Content::Elements { wanted, is_ours }) => {
            let list = object.array_value_or_create(name).ok_or_else(|| format!("{name:?} is not a list"))?;
            let had = list.elements().len();
            set_elements(&list, if adds { wanted } else { &[] }, &|value| wanted.contains(value) || is_ours(value));
            had > 0 && list.elements().is_empty()
        }
        ([], Content::Value(_)) if !adds => true,
        ([], Content::Value(wanted)) => {
            let new = merged(old.clone(), wanted);
            match object.get(name) {
                None => drop(object.append(name, input(&new))),
                Some(property) if old.as_ref() != Some(&new) => property.set_value(input(&new)),
                Some(_) => {}
            }
            false
        }
    };
    if let Some(property) = object.get(name).filter(|_| is_emptied) {
        property.remove();
    }
    Ok(())
}

fn set_elements(list: &CstArray, wanted: &[Value], is_ours: &dyn Fn(&Value) -> bool) {
    let mut missing: Vec<_> = wanted.iter().collect();
    for element in list.elements() {
        let value = element.to_serde_value().unwrap_or_default();
        if let Some(index) = missing.iter().position(|wanted| **wanted == value) {
            missing.remove(index);
        } else if is_ours(&value) {
            element.remove();
        } else if let Some(hooks) = element.as_object().and_then(|group| group.array_value("hooks")) {
            // The user has put a hook of their own in moot's group.
            set_elements(&hooks, &[], is_ours);
        }
    }
    missing.into_iter().for_each(|value| drop(list.append(input(value))));
}

/// `wanted`, with the keys and the further arguments that the user added to `old`.
fn merged(old: Option<Value>, wanted: &Value) -> Value {
    let (Some(Value::Object(mut old)), Value::Object(wanted)) = (old, wanted) else { return wanted.clone() };
    for (key, value) in wanted {
        let is_extended =
            old.get(key).and_then(Value::as_array).zip(value.as_array()).is_some_and(|(old, new)| old.starts_with(new));
        if !is_extended {
            old.insert(key.clone(), value.clone());
        }
    }
    old.into()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}

/// The entry for one event in the `hooks` object that several clients share the shape of.
pub fn hooks(event: &str, handlers: Vec<Value>) -> Entry {
    let wanted = Vec::from_iter((!handlers.is_empty()).then(|| serde_json::json!({ "hooks": handlers })));
    Entry { within: &["hooks"], name: event.into(), content: Content::Elements { wanted, is_ours: is_moot_hook } }
}

/// Whether a handler runs `moot hook`, or a group has only handlers that do.
fn is_moot_hook(value: &Value) -> bool {
    if let Some(handlers) = value["hooks"].as_array() {
        return !handlers.is_empty() && handlers.iter().all(is_moot_hook);
    }
    let words = value["command"].as_str().and_then(shlex::split).unwrap_or_default();
    let mut words = words.iter().skip_while(|word| word.starts_with("MOOT_HOME="));
    let is_moot = |program: &String| program.rsplit('/').next().is_some_and(|name| name.starts_with("moot"));
    words.next().is_some_and(is_moot) && words.next().is_some_and(|verb| verb == "hook")
}
