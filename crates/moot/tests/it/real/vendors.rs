//! Four vendors' agents on one machine.

use serde_json::json;

use super::claude::{self, Claude};
use super::codex::Codex;
use super::gemini::Gemini;
use super::model::{Answer, MAIL_ID};
use super::opencode::{OpenCode, Version};
use super::rig::Rig;

#[test]
fn claude_code_asks_codex_opencode_and_gemini_in_turn_and_gets_each_answer() {
    Rig::isolated(|rig| {
        let (claude, codex, opencode) =
            (Claude::install(rig), Codex::install(rig), OpenCode::install(rig, Version::Two));
        let gemini = Gemini::with_moot(rig);
        rig.moot(&["install"]);
        // These two share a project, so the second is numbered.
        codex.start("api", &["codex"]);
        opencode.open("api-2", &["opencode"]);
        opencode.model.fetch_mail_with("moot_inbox");
        rig.wait_status("api-2", "idle");
        let (docs, web) = (gemini.online("docs"), claude.session("web").online());

        let asked = [
            ("api", &codex.model, "mcp__moot.send"),
            ("api-2", &opencode.model, "moot_send"),
            ("docs", &docs.model, "mcp_moot_send"),
        ];
        for (turn, (name, model, send)) in asked.into_iter().enumerate() {
            let (question, answer) = (format!("QUESTION-{turn}"), format!("ANSWER-{}", turn + 1));
            web.model.on(&format!("ANSWER-{turn}"), claude::send(json!({ "to": name, "text": question })));
            model.on_with(&question, move |mail| {
                Answer::tool(send, json!({ "to": "web", "text": answer, "reply_to": mail.word_after(MAIL_ID) }))
            });
        }
        web.say("ANSWER-0");
        web.model.request("delivered at its next hook");
        docs.prompt_until_fetched("QUESTION-2");
        web.model.request("ANSWER-3");
        for (turn, (_, model, _)) in asked.into_iter().enumerate() {
            let (question, answer) =
                (model.request(&format!("QUESTION-{turn}")), web.model.request(&format!("ANSWER-{}", turn + 1)));
            rig.wait_trace(question.word_after(MAIL_ID), "answered");
            // No client's default mode counts as looser than another's.
            for request in [question, answer] {
                assert!(!request.fresh.contains("read and answer, but change nothing"), "{}", request.fresh);
            }
        }
    });
}
