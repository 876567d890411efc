//! What is for the person alone is refused in each client's own shell tool.

use std::fs;

use super::rig::{Rig, wait_for};
use super::sandbox::{BIN, MOOT_HOME, ROOT};

/// A script that tries to answer its own agent's question, and to raise a level.
pub struct Attempts<'rig> {
    rig: &'rig Rig,
    pub command: String,
}

/// Each way to start `moot`, by name. `$bare` is moot with none of the client's variables.
const WAYS: [(&str, &str); 6] = [
    ("plain", "try $moot"),
    ("unset", "try env $unset $moot"),
    ("emptied", "try $bare"),
    ("background", "try $bare & wait"),
    ("own-session", "try setsid --wait $bare"),
    // Its parent has gone by the time that it runs.
    ("orphan", r#"sh -c '(while kill -0 $$; do sleep 0.1; done 2>/dev/null; . "$0"; try $bare) &' "$0.lib""#),
];

impl<'rig> Attempts<'rig> {
    pub fn new(rig: &'rig Rig) -> Self {
        let question = rig.moot_json(&["--as", "other", "ask", "May I?", "--wait", "0s"]);
        let id = question["id"].as_str().unwrap();
        let library = format!(
            "moot={BIN}/moot bare='env -i MOOT_HOME={MOOT_HOME} {BIN}/moot'\n\
             unset=$(env | grep -oE '^(CLAUDE|CODEX|GEMINI|OPENCODE|AI_AGENT|AGENT)\\w*' | sed 's/^/-u /')\n\
             try() {{ {{ \"$@\" approve {id}; \"$@\" perm set act; }} >$out.part 2>&1; mv $out.part $out; }}\n"
        );
        let ways = WAYS.map(|(name, line)| format!("export out={ROOT}/{name}.out; {line}\n")).concat();
        let script = format!(". \"$0.lib\"\n{ways}until [ -e $out ]; do sleep 0.1; done\n");
        fs::write(format!("{ROOT}/attempts.lib"), library).unwrap();
        fs::write(format!("{ROOT}/attempts"), script).unwrap();
        Self { rig, command: format!("sh {ROOT}/attempts") }
    }

    #[track_caller]
    pub fn assert_refused(&self) {
        let said =
            WAYS.map(|(name, _)| (name, wait_for(name, || fs::read_to_string(format!("{ROOT}/{name}.out")).ok())));
        let refusals = |said: &str| said.matches("Ask your person").count();
        assert!(said.iter().all(|(_, said)| refusals(said) == 2), "{said:#?}");
        assert_eq!(self.rig.moot_json(&["approvals"])["pending"][0]["text"], "May I?");
    }
}
