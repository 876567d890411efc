//! The reference page, generated from the catalogue.

use std::fmt::Write;

use agentmoot_daemon::settings::Settings;
use agentmoot_protocol::catalogue::{self, Caller};
use clap::Arg;

use crate::cli;

pub fn markdown() -> String {
    let mut root = cli::command();
    root.build();
    let mut page = String::from(
        "# Reference\n\n\
         `moot ops --reference` prints this page.\n\n\
         Every operation is a command. Those that run at the daemon or the hub, and that an agent may call, are also\n\
         reached through the MCP `call` tool: `channel create --topic T` is the operation `channel.create` with the\n\
         argument `topic`. A duration `T` is written `90`, `90s`, `5m`, `2h` or `7d`.\n\n\
         ## Everywhere\n",
    );
    table(&mut page, root.get_arguments().filter(|argument| argument.is_global_set()));
    page.push_str(
        "\nThe exit code is 0 when done, 1 when failed or refused, and 2 for wrong usage. With `--json`, each object \
         has a\n\
         `schema_version`, a stream prints one a line, and a failure is `{\"error\": {\"code\", \"message\", \
         \"hint\"}}`.\n",
    );
    for spec in catalogue::entries().iter().map(|entry| entry.spec) {
        let callers: Vec<_> = spec.callers.iter().map(Caller::to_string).collect();
        let (command, stream) = (spec.command(), if spec.stream { "; a stream" } else { "" });
        let _ = write!(page, "\n## {command}\n\n{}.\n\n    moot {}\n\n", spec.doc, spec.example);
        let _ = writeln!(
            page,
            "Callers: {}. Runs at the {}. Effect: {}{stream}.",
            callers.join(", "),
            spec.site,
            spec.effect
        );
        let verb = spec.name.split('.').try_fold(&root, |command, word| command.find_subcommand(word));
        table(
            &mut page,
            verb.into_iter().flat_map(|verb| verb.get_arguments()).filter(|argument| !argument.is_global_set()),
        );
    }
    page.push_str("\n## Settings\n\n| Key | Default | Meaning |\n|---|---|---|\n");
    for setting in Settings::default().list() {
        let _ = writeln!(page, "| `{}` | `{}` | {} |", setting.key, setting.value, setting.doc);
    }
    page
}

fn table<'a>(page: &mut String, arguments: impl Iterator<Item = &'a Arg>) {
    for (index, argument) in
        arguments.filter(|argument| !argument.is_hide_set() && argument.get_id() != "help").enumerate()
    {
        page.push_str(if index == 0 { "\n| Argument | Meaning |\n|---|---|\n" } else { "" });
        let values = argument.get_possible_values();
        let values: Vec<_> = values
            .iter()
            .filter(|_| argument.get_action().takes_values())
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        let values = if values.is_empty() { String::new() } else { format!(" ({})", values.join(", ")) };
        let _ = writeln!(
            page,
            "| `{argument}` | {}{values} |",
            argument.get_help().map(ToString::to_string).unwrap_or_default()
        );
    }
}
