//! A command that a person has written on one line, where no shell will read it.

use agentmoot_protocol::{Code, Result};

/// Its words, unless a shell would make more of it than those.
pub fn split(line: &str) -> Result<Vec<String>> {
    if let Some(sign) = sign_for_a_shell(line.trim()) {
        let problem = format!("no shell runs this command, and it has {sign:?}");
        return Err(Code::InvalidInput.error(problem, "Put that in single quotes, or write sh -c '...'."));
    }
    shlex::split(line).ok_or_else(|| Code::InvalidInput.error("a quote in the command is not closed", "Close it."))
}

fn sign_for_a_shell(line: &str) -> Option<char> {
    let (mut chars, mut open, mut last) = (line.chars(), None, ' ');
    while let Some(c) = chars.next() {
        match (open, c) {
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '\'' | '"') => open = Some(c),
            (Some(quote), _) if quote == c => open = None,
            (None | Some('"'), '$' | '`') | (None, '|' | '&' | ';' | '<' | '>' | '\n') => return Some(c),
            // A comment would drop `#build` and all after it without a word.
            (None, '~' | '#') if last.is_whitespace() => return Some(c),
            _ => {}
        }
        last = c;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_its_words_or_is_refused() {
        assert_eq!(split(r#"a 'b; $c' "d\"|" \$e f#~"#).unwrap(), ["a", "b; $c", "d\"|", "$e", "f#~"]);
        for line in ["a|b", "a && b", "a ~/notes", "a --channel #build", "a \"$B\"", r"it\'s $B \'", "a 'b"] {
            assert!(split(line).is_err(), "{line}");
        }
    }
}
