//! The link that leads to a mesh: `https://HUB/join/MESH#TOKEN`. A browser does not send what follows
//! the `#`, so opening one gives its secret to nobody.

use std::fmt;
use std::str::FromStr;

use agentmoot_crypto::{Fingerprint, PublicKey};
use agentmoot_protocol::{Code, Error, Level, Name, Result, limits};
use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use crate::{PlaceId, Terms, UserId};

/// How a hub is reached, and recognised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HubAddress {
    /// `https://host[:port][/path]`, with no slash at the end.
    pub url: String,
    /// Of the hub's own key: the same under every URL and certificate.
    pub identity: Fingerprint,
    /// Of its self-signed certificate. Without it, the system's authorities must vouch for the host.
    pub certificate: Option<Fingerprint>,
}

impl HubAddress {
    pub fn identity_of(key: PublicKey) -> Fingerprint {
        Fingerprint::of("moot hub", &[&key.0])
    }

    pub fn fingerprint_of(certificate_der: &[u8]) -> Fingerprint {
        Fingerprint::of("moot certificate", &[certificate_der])
    }

    /// What TLS proved of the other end. Both ends sign it, so a login cannot be passed on to another hub.
    pub fn via(&self) -> String {
        self.certificate.map_or_else(|| self.url.clone(), |pin| pin.to_string())
    }

    /// Checks a URL, and gives it the one form that [`Self::url`] has.
    pub fn plain_url(text: &str) -> Result<String> {
        let is_plain = |rest: &&str| {
            rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
                && rest.len() <= limits::LABEL
                && rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/[]".contains(c))
        };
        let rest = text.strip_prefix("https://").filter(is_plain).ok_or_else(|| {
            Code::InvalidInput.error("a hub's URL must be like https://host:port", "Leave out any query or password.")
        })?;
        Ok(format!("https://{}", rest.trim_end_matches('/')))
    }
}

/// What one level applies to, in one mesh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    User(UserId),
    Channel(PlaceId),
    Direct,
    Mesh,
}

#[derive(Clone, PartialEq)]
pub struct Invitation {
    pub hub: HubAddress,
    pub mesh: Name,
    /// Of the deed that names the owner's key. `None` before the mesh has an owner.
    pub root: Option<Fingerprint>,
    /// Without it the link is only the mesh's address, for a key that needs no invite.
    pub secret: Option<[u8; 16]>,
    /// The user whose further machine it makes. A daemon becomes nobody's but theirs.
    pub machine_of: Option<Name>,
    /// That person's levels.
    pub levels: Vec<(Scope, Level)>,
    /// What its taker signs by founding the mesh.
    pub terms: Terms,
}

/// In this order, with no field names, to keep the link short.
type Token = (
    Fingerprint,
    Option<Fingerprint>,
    Option<Fingerprint>,
    Option<ByteArray<16>>,
    Option<Name>,
    Vec<(Scope, Level)>,
    Terms,
);

impl Invitation {
    /// A mesh's address alone.
    pub fn to(hub: HubAddress, mesh: Name, root: Option<Fingerprint>) -> Self {
        Self { hub, mesh, root, secret: None, machine_of: None, levels: Vec::new(), terms: Terms::default() }
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hub, mesh, root, secret, machine_of, levels, terms } = self.clone();
        let token: Token = (hub.identity, hub.certificate, root, secret.map(ByteArray::new), machine_of, levels, terms);
        let token = rmp_serde::to_vec(&token).map_err(|_| fmt::Error)?;
        write!(f, "{}/join/{mesh}#{}", hub.url, BASE64URL_NOPAD.encode_display(&token))
    }
}

impl FromStr for Invitation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Mail programs wrap long links, and put them in brackets.
        let text = text.split_whitespace().collect::<String>();
        let read = || {
            let (address, token) = text.trim_matches(['<', '>', '\u{feff}']).split_once('#')?;
            let (url, mesh) = address.rsplit_once("/join/")?;
            let (identity, certificate, root, secret, machine_of, levels, terms): Token =
                rmp_serde::from_slice(&BASE64URL_NOPAD.decode(token.as_bytes()).ok()?).ok()?;
            let hub = HubAddress { url: HubAddress::plain_url(url).ok()?, identity, certificate };
            Some(Self {
                hub,
                mesh: mesh.parse().ok()?,
                root,
                secret: secret.map(ByteArray::into_array),
                machine_of,
                levels,
                terms,
            })
        };
        // The text may hold a secret, so the error does not repeat it.
        read().ok_or_else(|| {
            Code::InvalidInput.error(
                "this is not a whole moot link",
                "Copy all of it, from https:// to the end of what follows the #.",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_reads_back_when_wrapped_and_never_when_cut() {
        let hub = HubAddress {
            url: "https://[::1]:7411/moot".into(),
            identity: Fingerprint([1; 20]),
            certificate: Some(Fingerprint([2; 20])),
        };
        let (root, secret, levels) = (Some(Fingerprint([3; 20])), Some([4; 16]), vec![(Scope::Mesh, Level::Act)]);
        let terms = Terms { open: true, admins: [(Name::known("ops"), PublicKey([5; 32]))].into() };
        let invitation = Invitation {
            hub,
            mesh: Name::known("team"),
            root,
            secret,
            machine_of: Some(Name::known("ann")),
            levels,
            terms,
        };
        let link = invitation.to_string();
        assert!(format!("<{}\r\n {}>", &link[..70], &link[70..]).parse() == Ok(invitation));
        assert!((0..link.len()).all(|end| link[..end].parse::<Invitation>().is_err()));
    }
}
