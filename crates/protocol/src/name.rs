use std::fmt;
use std::str::FromStr;

use compact_str::{CompactString, format_compact};

use crate::string_type::string_type;
use crate::{Code, Error, limits};

/// The name of a user, machine, agent, mesh, channel or group: lower-case ASCII letters, digits,
/// `-`, `_` and `.`, starting with a letter or digit. It needs no quoting anywhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(CompactString);

impl Name {
    /// A name that is written in the source.
    pub const fn known(name: &'static str) -> Self {
        Self(CompactString::const_new(name))
    }

    /// The closest name to a folder's or a host's, with room left for a number.
    pub fn like(text: &str) -> Option<Self> {
        let words = text.split(|c| !allowed(c)).filter(|word| !word.is_empty());
        let joined = words.collect::<Vec<_>>().join("-");
        let name = joined.trim_start_matches(['-', '_', '.']);
        name[..name.len().min(limits::NAME - 8)].parse().ok()
    }

    /// This name, then `name-2`, `name-3` and so on.
    pub fn and_numbered(&self) -> impl Iterator<Item = Self> {
        let numbered = (2u32..).map(move |number| Self(format_compact!("{self}-{number}")));
        std::iter::once(self.clone()).chain(numbered)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !starts_well || text.len() > limits::NAME || !text.chars().all(allowed) {
            return Err(Code::InvalidInput.error(
                format!("{:?} is not a name", crate::quote::start(text, limits::NAME + 1)),
                format!("Use up to {} of a-z, 0-9, '-', '_' and '.', starting with a letter or digit.", limits::NAME),
            ));
        }
        let mut name = CompactString::new(text);
        name.make_ascii_lowercase();
        Ok(Self(name))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

string_type!(Name);

/// The candidate that `typed` is most likely a slip for, if any is close.
pub fn nearest<T>(typed: &str, candidates: impl IntoIterator<Item = T>, spelling: impl Fn(&T) -> &str) -> Option<T> {
    let scored = candidates.into_iter().map(|one| (strsim::jaro_winkler(typed, spelling(&one)), one));
    let close = scored.filter(|(score, _)| *score > 0.75);
    close.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, one)| one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_gives_the_closest_name() {
        let like = |text| Name::like(text).map(|name| name.to_string());
        assert_eq!(like("My Project (v2)").as_deref(), Some("my-project-v2"));
        assert_eq!(like(".dotfiles").as_deref(), Some("dotfiles"));
        assert_eq!(like("проект"), None);
        assert_eq!(like(&"x".repeat(300)).map(|name| name.len()), Some(56));
    }

    #[test]
    fn only_plain_names_parse() {
        assert_eq!("API".parse(), Ok(Name::known("api")));
        for bad in ["", "-x", "a b", "a\"b", "a/b", "é", &"x".repeat(65)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }
}
