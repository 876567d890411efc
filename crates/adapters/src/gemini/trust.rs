//! In a folder that it does not trust, Gemini CLI starts no MCP server and no hook, not even the user's.

use std::path::{Path, PathBuf};

use agentmoot_protocol::{Code, Error, Result};
use serde_json::Value;

use crate::{json_file, variable};

/// Whether Gemini CLI, with its settings in `folder`, would trust the current folder.
pub fn check(folder: &Path) -> Result<String> {
    let here = std::env::current_dir().map_err(|cause| Error::io("find the current folder", cause))?;
    let rules = variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH").map_or(folder.join("trustedFolders.json"), PathBuf::from);
    let is_off = json_file::read(&folder.join("settings.json"))["security"]["folderTrust"]["enabled"] == false;
    let forced = variable("GEMINI_CLI_TRUST_WORKSPACE").and_then(|choice| choice.parse().ok());
    if forced.unwrap_or_else(|| is_off || is_trusted(&json_file::read(&rules), &here)) {
        return Ok(format!("{} is trusted", here.display()));
    }
    Err(Code::Forbidden.error(
        format!("{} is not trusted, so Gemini CLI would not start moot here", here.display()),
        "To use it here, start gemini and trust the folder when it asks, or with /permissions.",
    ))
}

/// Of the rules that cover a folder, the one with the longest path decides.
fn is_trusted(rules: &Value, here: &Path) -> bool {
    let covers = |(path, level): &(&String, &Value)| {
        let top = Path::new(path).ancestors().nth(usize::from(*level == "TRUST_PARENT")).unwrap_or(Path::new("/"));
        here.starts_with(top.canonicalize().as_deref().unwrap_or(top))
    };
    let decisive = rules.as_object().into_iter().flatten().filter(covers).max_by_key(|(path, _)| path.len());
    decisive.is_some_and(|(_, level)| level == "TRUST_FOLDER" || level == "TRUST_PARENT")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_closest_rule_decides() {
        let rules = json!({ "/a": "TRUST_FOLDER", "/a/vendor": "DO_NOT_TRUST", "/b/c": "TRUST_PARENT" });
        let trusted = ["/a/x", "/a/vendor/x", "/ab", "/b/d", "/"].map(|here| is_trusted(&rules, Path::new(here)));
        assert_eq!(trusted, [true, false, false, true, false]);
    }
}
