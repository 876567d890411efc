//! A client's command line, for a session that starts with a prompt or goes on with a conversation.

/// As much of a client's arguments as moot has to know. Each list is of words with spaces between them.
pub struct Grammar {
    /// What a first prompt follows in its argument. If this is empty, the prompt is an argument of its own.
    /// With `None` it cannot safely be one, and is left to be pasted.
    pub(crate) prompt: Option<&'static str>,
    /// The word before the conversation to go on with.
    pub(crate) resume: &'static str,
    /// Options that choose a conversation or give a prompt, and so hold for the first start only.
    pub(crate) once: &'static str,
    /// Options that take no value, and those that take several. Any other takes one.
    pub(crate) switches: &'static str,
    pub(crate) lists: &'static str,
    /// Whether a word that belongs to no option is a prompt, or says where to get a conversation.
    pub(crate) has_bare_prompt: bool,
}

impl Grammar {
    pub fn takes_prompt(&self) -> bool {
        self.prompt.is_some()
    }

    pub fn prompted(&self, mut arguments: Vec<String>, prompt: &str) -> Vec<String> {
        if let Some(option) = self.prompt.filter(|option| !option.is_empty()) {
            arguments.insert(0, format!("{option}{prompt}"));
            return arguments;
        }
        if !arguments.iter().any(|word| word == "--") {
            arguments.push("--".into());
        }
        // Even there, a single word may be taken for a subcommand.
        arguments.push(if prompt.contains(char::is_whitespace) { prompt.into() } else { format!("{prompt} ") });
        arguments
    }

    /// The options that still hold, with nothing that would give the first prompt again.
    pub fn resumed(&self, arguments: Vec<String>, conversation: Option<&str>) -> Vec<String> {
        let is_in = |list: &str, option: &str| list.split(' ').any(|known| known == option);
        let mut kept = Vec::from_iter(conversation.into_iter().flat_map(|id| [self.resume.into(), id.into()]));
        let mut words = arguments.into_iter().take_while(|word| word != "--").peekable();
        while let Some(word) = words.next() {
            let option = word.split('=').next().unwrap_or_default();
            let (is_dropped, values) = match word.starts_with('-') {
                false => (self.has_bare_prompt, 0),
                true if word.contains('=') || is_in(self.switches, option) => (is_in(self.once, option), 0),
                true => (is_in(self.once, option), if is_in(self.lists, option) { usize::MAX } else { 1 }),
            };
            let values = std::iter::from_fn(|| words.next_if(|next| !next.starts_with('-'))).take(values);
            let whole: Vec<_> = [word].into_iter().chain(values).collect();
            kept.extend(whole.into_iter().filter(|_| !is_dropped));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    fn resumed(client: &str, line: &str) -> String {
        crate::named(client).unwrap().grammar().resumed(shlex::split(line).unwrap(), Some("ID")).join(" ")
    }

    #[test]
    fn a_resumed_client_keeps_its_options_and_loses_its_prompt() {
        let claude = "-c --model opus --add-dir a b --dangerously-skip-permissions 'Delete it'";
        assert_eq!(resumed("claude", claude), "--resume ID --model opus --add-dir a b --dangerously-skip-permissions");
        assert_eq!(resumed("claude", "--resume old --name=x -- --prompt"), "--resume ID --name=x");
        assert_eq!(resumed("codex", "-m big resume --last 'Go on'"), "resume ID -m big");
        assert_eq!(resumed("gemini", "-i 'Do it' --yolo more"), "--resume ID --yolo");
        assert_eq!(resumed("opencode", "web-app --prompt=Go -s old"), "--session ID web-app");
    }
}
