//! Text that looks like a credential. It knows the forms that issuers publish, and assignments of a long
//! mixed value to a name such as `password`. It is a net for slips, not for someone who hides a secret.

use std::borrow::Cow;
use std::sync::LazyLock;

use agentmoot_protocol::{Code, Result};
use regex::bytes::{Captures, Regex, RegexBuilder};

/// What each looks like. Its one group is the secret part.
const KINDS: [(&str, &str); 13] = [
    ("a private key", r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----\s*([^-]{16,})"),
    ("an AWS key", r"\b(?:AKIA|ASIA)([A-Z0-9]{16})\b"),
    ("a GitHub token", r"\b(?:gh[pousr]_|github_pat_)(\w{30,})"),
    ("a GitLab token", r"\bglpat-([\w-]{20,})"),
    ("a Slack token", r"\b(?:xox[abeprs]-|xapp-|hooks\.slack\.com/services/)([\w/-]{16,})"),
    ("an API key", r"\b(?:sk-(?:ant-|proj-)?|[sr]k_live_|whsec_|AIza|npm_|hf_|pypi-)([\w-]{20,})"),
    ("a JSON web token", r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.([\w-]{16,})"),
    ("a bot token", r"\b[0-9]{8,12}:(AA[\w-]{33})"),
    ("a URL with a password", r"://[^\s:/@]{0,64}:([^\s/@]{6,})@"),
    ("a bearer token", r"(?i:\bauthorization\W{1,4}(?:bearer|basic|token) )([\w.~+/=-]{16,})"),
    ("a moot key", r"moot-secret-key-1:([\w-]{43})"),
    ("a moot link", r"/join/[\w.-]+#([\w-]{60,})"),
    (
        "a password or secret",
        r#"(?i:passw(?:or)?d|secret|token|(?:api|access|private|secret)[_-]?key)["']?[ \t]*[:=][ \t]*["']?([^\s"',;]{12,})"#,
    ),
];

static ANY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = KINDS.map(|(_, pattern)| pattern).join("|");
    RegexBuilder::new(&pattern).unicode(false).build().expect("the patterns are sound")
});

/// The kind of a match and its secret, unless that is plainly a placeholder, a variable or code.
fn secret<'a>(found: &Captures<'a>) -> Option<(&'static str, regex::bytes::Match<'a>)> {
    let (kind, secret) = KINDS.iter().zip(found.iter().skip(1)).find_map(|((kind, _), group)| Some((*kind, group?)))?;
    let bytes = secret.as_bytes();
    let is_mixed = bytes.iter().any(u8::is_ascii_digit)
        || (bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count() > 4 && !bytes.contains(&b'_'));
    let is_code = bytes.iter().any(|byte| b"(<{[".contains(byte)) || bytes.starts_with(b"$");
    let is_fixed_form =
        !matches!(kind, "an API key" | "a password or secret" | "a bearer token" | "a URL with a password");
    let is_password = kind == "a URL with a password" && !bytes.eq_ignore_ascii_case(b"password");
    (is_fixed_form || (!is_code && (is_mixed || is_password))).then_some((kind, secret))
}

/// What the first credential in a text looks like.
pub fn find(text: &str) -> Option<&'static str> {
    ANY.is_match(text.as_bytes())
        .then(|| ANY.captures_iter(text.as_bytes()).find_map(|found| secret(&found)))?
        .map(|(kind, _)| kind)
}

/// For a label that others read. It is no message, so nothing could hold it for approval.
pub fn refuse_in<'a>(what: &str, texts: impl IntoIterator<Item = &'a String>) -> Result<()> {
    texts.into_iter().find_map(|text| find(text)).map_or(Ok(()), |kind| {
        let problem = format!("the {what} holds what looks like {kind}, and a team would see it");
        Err(Code::InvalidInput.error(problem, "Leave that out."))
    })
}

/// The text with each credential's secret part left out, for showing it to the person.
pub fn mask(text: &str) -> Cow<'_, str> {
    mask_where(text, |_| true)
}

fn mask_where(text: &str, may_hide: impl Fn(&[u8]) -> bool) -> Cow<'_, str> {
    let (mut masked, mut from) = (String::new(), 0);
    let secrets = ANY.captures_iter(text.as_bytes()).filter_map(|found| secret(&found));
    for (_, secret) in secrets.filter(|(_, secret)| may_hide(secret.as_bytes())) {
        masked += &text[from..text.floor_char_boundary(secret.start()).max(from)];
        masked += &hidden(secret.len());
        from = text.ceil_char_boundary(secret.end());
    }
    if from == 0 { text.into() } else { (masked + &text[from..]).into() }
}

fn hidden(bytes: usize) -> String {
    format!("[{bytes} bytes hidden]")
}

/// A `NAME=VALUE` for a program's environment, without its value if the name says that this is a secret.
/// Any other value may decide what runs, as that of `PATH` does, so it loses only what no shell would act on.
pub fn mask_assignment(pair: &str) -> String {
    let (name, value) = pair.split_once('=').unwrap_or_default();
    let last = name.rsplit('_').next().unwrap_or_default().to_ascii_uppercase();
    let is_secret =
        ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE"].iter().any(|end| last.ends_with(end));
    let is_inert =
        |secret: &[u8]| secret.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.+/=%!^".contains(byte));
    match is_secret || last == "PASS" {
        true => format!("{name}={}", hidden(value.len())),
        false => mask_where(pair, is_inert).into(),
    }
}

/// Masks the strings of a JSON text that are `NAME=TOKEN`. Masking more could hide a command from
/// the person who approves it.
pub fn mask_variables(json: &str) -> String {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let is_variable = |text: &str| text.split_once('=').is_some_and(|(name, value)| is_plain(name) && is_plain(value));
    let parts = json.split('"').map(|part| if is_variable(part) { mask(part) } else { part.into() });
    parts.collect::<Vec<_>>().join("\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_forms_are_found_and_their_secrets_masked() {
        let noise = "q7Zx2Lm9Kd4Rt8Vb1Nc6Hs3Wy5Pf0Gj7Ue2Ai9Oo4Xk";
        for (start, secret, end, kind) in [
            ("use AKIA", "Q7ZX2LM9KD4RT8VB", " now", "an AWS key"),
            ("ghp_", noise, "", "a GitHub token"),
            ("KEY=sk-ant-", noise, "\n", "an API key"),
            ("-----BEGIN OPENSSH PRIVATE KEY-----\n", noise, "-----END", "a private key"),
            ("postgres://app:", "hunter-two", "@db/app", "a URL with a password"),
            ("-H 'Authorization: Bearer ", noise, "'", "a bearer token"),
            ("é \"db_password\": \"", "c0rrect-horse-é", "\"", "a password or secret"),
            ("AWS_SECRET_ACCESS_KEY=", noise, "", "a password or secret"),
            ("SECRET_KEY = '", noise, "'", "a password or secret"),
            ("password    =\t", noise, "\n", "a password or secret"),
        ] {
            let text = format!("{start}{secret}{end}");
            assert_eq!(find(&text), Some(kind), "{text}");
            assert_eq!(mask(&text), format!("{start}[{} bytes hidden]{end}", secret.len()));
        }
    }

    #[test]
    fn an_assignment_hides_a_secret_and_nothing_that_could_run() {
        for (pair, shown) in [
            ("API_KEY=abc", "API_KEY=[3 bytes hidden]"),
            ("PGPASSWORD=a b$c", "PGPASSWORD=[5 bytes hidden]"),
            ("DB=postgres://app:hunter2@db/x?a=1&b=2", "DB=postgres://app:[7 bytes hidden]@db/x?a=1&b=2"),
        ] {
            assert_eq!(mask_assignment(pair), shown);
        }
        for pair in ["PATH=/tmp", "GIT_ASKPASS=./x", "GIT_CONFIG_KEY_0=core.pager", "PAGER=less x://a:;reboot;@b"] {
            assert_eq!(mask_assignment(pair), pair);
        }
    }

    #[test]
    fn code_and_talk_about_secrets_are_not_credentials() {
        for text in [
            "the password is in the vault; rotate the API key",
            "let token = read_token_from_env(\"GITHUB_TOKEN\")?;",
            "password: ${DATABASE_PASSWORD} and api_key = os.environ[\"KEY1\"]",
            "api_key = settings.anthropic_api_key",
            "postgres://user:password@localhost/db and https://example.org:8443/a@b",
            "branch sk-refactor-the-session-handling, commit 90d5ca9f0e1b2c3d4e5f60718293a4b5c6d7e8f9",
        ] {
            assert_eq!(find(text), None, "{text}");
        }
    }
}
