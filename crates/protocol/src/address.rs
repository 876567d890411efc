use std::fmt;
use std::str::FromStr;

use crate::string_type::string_type;
use crate::{Code, Error, Name, limits};

/// The mesh that every daemon hosts for its own machine.
pub const LOCAL: Name = Name::known("local");

/// One to three names: a member in full (`user`, `user/machine/name`), or an ending of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(Vec<Name>);

impl Address {
    pub fn person(user: Name) -> Self {
        Self(vec![user])
    }

    pub fn agent(user: Name, machine: Name, name: Name) -> Self {
        Self(vec![user, machine, name])
    }

    pub fn machine_of(user: Name, machine: Name) -> Self {
        Self(vec![user, machine])
    }

    /// The last part.
    pub fn name(&self) -> &Name {
        &self.0[self.0.len() - 1]
    }

    /// The user of a full address.
    pub fn user(&self) -> &Name {
        &self.0[0]
    }

    /// The machine of an agent's full address.
    pub fn machine(&self) -> Option<&Name> {
        self.0.get(1)
    }

    /// All but the last part, if there is more than one.
    pub fn parent(&self) -> Option<Self> {
        (self.0.len() > 1).then(|| Self(self.0[..self.0.len() - 1].into()))
    }

    /// The full address of what has this name on the machine `self`.
    pub fn on_machine(&self, name: Name) -> Self {
        Self::agent(self.user().clone(), self.name().clone(), name)
    }

    pub fn renamed(&self, name: Name) -> Self {
        Self([&self.0[..self.0.len() - 1], &[name]].concat())
    }

    pub fn ends_with(&self, ending: &Self) -> bool {
        self.0.ends_with(&ending.0)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.splitn(3, '/').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        separated(f, &self.0, "/")
    }
}

string_type!(Address);

/// Where in a mesh a message can go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Member(Address),
    Channel(Name),
    Group(Name),
    /// `*`: every agent of the sender's project.
    Everyone,
}

/// A [`Place`] as people write it, which may start with `mesh:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub mesh: Option<Name>,
    pub place: Place,
}

impl Target {
    /// Reads a bare name as a channel, for arguments that cannot mean an agent.
    pub fn or_channel(self) -> Self {
        match self.place {
            Place::Member(Address(names)) if names.len() == 1 => {
                Self { place: Place::Channel(names[0].clone()), ..self }
            }
            _ => self,
        }
    }
}

impl From<Place> for Target {
    fn from(place: Place) -> Self {
        Self { mesh: None, place }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (mesh, place) = match text.trim().split_once(':') {
            Some((mesh, place)) => (Some(mesh.parse()?), place),
            None => (None, text.trim()),
        };
        let place = match place.split_at_checked(1) {
            Some(("*", "")) => Place::Everyone,
            Some(("#", name)) => Place::Channel(name.parse()?),
            Some(("@", name)) => Place::Group(name.parse()?),
            _ => Place::Member(place.parse()?),
        };
        Ok(Self { mesh, place })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(address) => address.fmt(f),
            Self::Channel(name) => write!(f, "#{name}"),
            Self::Group(name) => write!(f, "@{name}"),
            Self::Everyone => f.write_str("*"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.mesh {
            Some(mesh) => write!(f, "{mesh}:{}", self.place),
            None => self.place.fmt(f),
        }
    }
}

string_type!(Target);

/// One or more targets, written with commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets(pub Vec<Target>);

impl FromStr for Targets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.split(',').nth(limits::TARGETS).is_some() {
            let problem = format!("a message can have at most {} addresses", limits::TARGETS);
            return Err(Code::TooLarge.error(problem, "Use a #channel or an @group."));
        }
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        separated(f, &self.0, ",")
    }
}

string_type!(Targets);

fn separated(f: &mut fmt::Formatter<'_>, parts: &[impl fmt::Display], by: &str) -> fmt::Result {
    parts.iter().enumerate().try_for_each(|(index, part)| {
        f.write_str(if index == 0 { "" } else { by })?;
        part.fmt(f)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_written_back_in_one_form() {
        let targets: Targets = "API, local:#Build ,@devs,*,sam/box/web".parse().unwrap();
        assert_eq!(targets.to_string(), "api,local:#build,@devs,*,sam/box/web");
    }

    #[test]
    fn malformed_targets_are_refused() {
        for bad in ["", "a,", "#", "@", "**", "a/b/c/d", "a//b", ":a", "a:b:c", "é"] {
            assert!(bad.parse::<Targets>().is_err(), "{bad}");
        }
    }
}
