//! Running a hub for a team.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::Preset;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};
use crate::{Code, Name, Result, Span, quote};

pub(super) const ALL: &[Entry] = &[Entry::of::<Serve>()];

/// It has no `Debug`, since a database's URL may hold a password.
#[derive(Clone, Serialize, Deserialize, JsonSchema, Args)]
pub struct Serve {
    /// Where to listen: 0.0.0.0:7411 lets other machines in, and port 0 takes any free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411")]
    pub bind: SocketAddr,
    /// The hub's folder; without it, `hub` in moot's own
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Also write the owner's invite here, while the first mesh (--mesh, or team) has no owner
    #[arg(long, value_name = "FILE")]
    pub invite_file: Option<PathBuf>,
    /// A URL by which teammates reach the hub; links carry the first
    #[arg(long, value_name = "URL")]
    pub public_url: Vec<String>,
    /// bulk lifts each machine's rate
    #[arg(long, value_enum, value_name = "PRESET", default_value_t)]
    pub guard_preset: Preset,
    /// Keep everything in this PostgreSQL database, and not in SQLite
    #[arg(long, value_name = "URL")]
    pub database_url: Option<String>,
    /// Reserve a name for a key, which may enrol as an admin and make meshes
    #[arg(long, value_name = "USER=KEY")]
    pub admin: Vec<String>,
    /// Let anyone enrol with no invite, in meshes whose owners agree
    #[arg(long)]
    pub open_registration: bool,
    /// A certificate chain in PEM, in place of the hub's self-signed one
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Speak plain HTTP, behind a proxy that does TLS at --public-url
    #[arg(long, requires = "public_url", conflicts_with = "tls_cert")]
    pub plain: bool,
    /// How long messages are kept; a sealed one stays until its readers have it
    #[arg(long, value_name = "T", default_value = "30d", value_parser = with_unit)]
    pub keep: Span,
}

/// Whoever writes 30 means days, and must not lose all but the last half minute.
fn with_unit(text: &str) -> Result<Span> {
    let span = text.parse()?;
    if !text.ends_with(char::is_alphabetic) {
        return Err(Code::Usage.error("--keep needs a unit", "Write it like 30d or 12h."));
    }
    Ok(span)
}

impl Operation for Serve {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "serve",
        "Run a hub for a team, and print the invite for its owner",
        "serve --bind 0.0.0.0:7411",
    )
    .changes(Effect::Host);
    type Output = Serving;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Serving {
    pub url: String,
    /// Whether the URL is only the likeliest of this machine's addresses.
    pub is_guessed: bool,
    /// The first mesh's link, with no secret.
    pub address: String,
    /// The link that makes its first user the owner, while there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invite: Option<String>,
    pub bind: String,
    pub mesh: Name,
    pub data_dir: String,
}

impl Render for Serving {
    fn render(&self, page: &mut Page) {
        let Self { url, bind, mesh, address, .. } = self;
        page.line(format_args!("moot is serving {url} on {bind}, from {}", quote::printable(&self.data_dir)));
        if self.is_guessed {
            page.aside("That URL is a guess. If teammates reach this machine by another, give it with --public-url.");
        } else if url.starts_with("https://127.") || url.starts_with("https://[::1]") {
            page.aside("Only this machine can reach it. To let others in, use --bind 0.0.0.0:7411.");
        }
        match &self.invite {
            Some(invite) => page.line(format_args!(
                "The mesh {mesh} has no owner. Whoever first runs this in a project becomes it:\n  moot join '{invite}'"
            )),
            None => page.line(format_args!("The address of the mesh {mesh} is\n  {address}")),
        }
    }
}
