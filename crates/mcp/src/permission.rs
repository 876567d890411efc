//! Permission prompts that a client sends on its channel. Each waits on a thread and a connection of
//! its own, as a hook would.

use std::sync::Arc;

use agentmoot_adapters::Session;
use agentmoot_client::{Client, Dial};
use agentmoot_host::Home;
use agentmoot_protocol::limits;
use agentmoot_protocol::ops::approvals::Verdict;
use agentmoot_protocol::prompt::{Prompt, Via};
use agentmoot_protocol::wire::Role;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::rpc::Output;

pub const CAPABILITY: &str = "claude/channel/permission";
pub const REQUEST: &str = "notifications/claude/channel/permission_request";
const VERDICT: &str = "notifications/claude/channel/permission";

/// What a client puts in a preview where it has left something out.
const GAPS: [&str; 3] = ["…", "⋯", "[REDACTED"];

#[derive(Deserialize)]
struct Request {
    request_id: String,
    tool_name: String,
    input_preview: String,
}

/// Each thread holds a share, which is how they are counted.
#[derive(Clone, Default)]
pub struct Relays(Arc<()>);

impl Relays {
    /// A request that cannot be relayed gets no answer, and so is left to the dialog.
    pub fn start(&self, home: &Home, session: Arc<dyn Session>, params: &str) -> Option<()> {
        let Request { request_id, tool_name, input_preview } = serde_json::from_str(params).ok()?;
        let mut prompt = Prompt::new(&tool_name, &input_preview, Via::Channel);
        prompt.is_cut |= serde_json::from_str::<Value>(&input_preview).is_err()
            || GAPS.iter().any(|gap| input_preview.contains(gap));
        let client = Client::new(Dial { home: home.clone(), role: Role::Hook(session.origin()?), starter: None });
        let share = (Arc::strong_count(&self.0) <= limits::WAITS).then(|| self.clone())?;
        std::thread::spawn(move || {
            std::thread::sleep(limits::HOOK_FIRST.into());
            if let Some(ruling) = client.relay(prompt, || session.shows_dialog()) {
                let behavior = if ruling.verdict == Verdict::Approved { "allow" } else { "deny" };
                let mut output = Output::default();
                output.notification(VERDICT, json!({ "request_id": request_id, "behavior": behavior }));
                output.flush();
            }
            drop(share);
        });
        Some(())
    }
}
