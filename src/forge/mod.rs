//! GitHub, and Gitea or Forgejo, behind one interface.

pub mod address;
pub mod api;
pub mod gh;
mod gitea;
mod github;
mod https;
pub mod members;
mod model;
pub mod words;

use address::Address;
use gitea::Gitea;
use github::GitHub;
pub use model::*;

use crate::error::{Error, Result};
use crate::git::remote::Remote;
use crate::store::config::ForgeKind;

/// Fails unless there is a login that may push to the repository. `notice` is told of long waits.
pub fn open(remote: &Remote, kind: Option<ForgeKind>, notice: fn(&str)) -> Result<Box<dyn Forge>> {
    let address = Address::of(remote)?;
    let kind = match kind.or(address.known_kind()) {
        Some(kind) => kind,
        None if Gitea::is_at(&address)? => ForgeKind::Gitea,
        None => {
            return Err(Error::environment(format!("ctx does not know what kind of forge {} is", address.host))
                .hint("it knows GitHub, Gitea and Forgejo; say which with --forge github or --forge gitea"));
        }
    };
    Ok(match kind {
        ForgeKind::Github => Box::new(GitHub::open(&address, notice)?),
        ForgeKind::Gitea => Box::new(Gitea::open(&address, notice)?),
    })
}
