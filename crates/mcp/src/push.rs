//! Mail as `notifications/claude/channel`.

use agentmoot_protocol::{Address, Id, Message, Place, Timestamp, limits, quote};
use serde::Serialize;

use crate::rpc::Output;

const METHOD: &str = "notifications/claude/channel";

#[derive(Serialize)]
struct Params<'a, M> {
    content: &'a str,
    meta: M,
}

/// Every value is a string: Claude Code drops the whole push for any that is not.
#[derive(Serialize)]
struct Meta<'a> {
    from: &'a Address,
    msg_id: Id,
    kind: &'static str,
    /// Empty for direct mail.
    channel: &'a str,
}

pub fn mail(output: &mut Output, message: &Message, now: Timestamp) {
    let shared = message.to.0.iter().find_map(|target| match &target.place {
        Place::Member(_) => None,
        Place::Channel(name) => Some(("channel", name.as_str())),
        Place::Group(name) => Some(("group", name.as_str())),
        Place::Everyone => Some(("everyone", "*")),
    });
    let (kind, channel) = shared.unwrap_or(("direct", ""));
    let mut content = String::with_capacity(256 + message.text.len().min(limits::PUSHED_TEXT));
    quote::frame(&mut content, message, 0, limits::PUSHED_TEXT, now);
    output.notification(
        METHOD,
        Params { content: &content, meta: Meta { from: &message.from, msg_id: message.id, kind, channel } },
    );
}

pub fn note(output: &mut Output, text: &str) {
    output
        .notification(METHOD, Params { content: text, meta: serde_json::json!({ "from": "moot", "kind": "notice" }) });
}
