//! Where a remote's forge is.

use crate::error::{Error, Result};
use crate::git::remote::Remote;
use crate::store::config::ForgeKind;

#[derive(Debug, PartialEq)]
pub struct Address {
    /// With its port, if the remote is reached over HTTP and names one.
    pub host: String,
    /// The forge's front page, with no slash at its end.
    pub site: String,
    pub owner: String,
    pub name: String,
}

impl Address {
    pub fn of(remote: &Remote) -> Result<Address> {
        let used = remote.git.call(&["remote", "get-url", &remote.name]).text()?;
        // `insteadOf` may lead to a mirror on this machine.
        let written = remote.git.call(&["config", "--get", &format!("remote.{}.url", remote.name)]).text()?;
        Address::read(&used).or_else(|| Address::read(&written)).ok_or_else(|| {
            Error::environment(format!("the remote {} is on no forge", remote.name))
                .hint("its address must name a host, an owner and a repository; --remote chooses another")
        })
    }

    /// The forms that git takes: a URL, and `user@host:path`.
    pub fn read(url: &str) -> Option<Address> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => rest.split_once('/').map(|(authority, path)| (scheme, authority, path))?,
            None => url.split_once(':').map(|(authority, path)| ("ssh", authority, path))?,
        };
        let host = authority.rsplit('@').next()?.to_lowercase();
        let path = path.trim_matches('/');
        let mut parts: Vec<&str> = path.strip_suffix(".git").unwrap_or(path).split('/').collect();
        let name = parts.pop()?.to_owned();
        let owner = parts.pop()?.to_owned();
        let is_name = |word: &str| {
            word.contains(|c| c != '.') && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if host.is_empty() || authority.contains('/') || !is_name(&owner) || !is_name(&name) {
            return None;
        }
        if scheme == "http" || scheme == "https" {
            let folders: String = parts.iter().map(|part| format!("/{part}")).collect();
            return Some(Address { site: format!("{scheme}://{host}{folders}"), host, owner, name });
        }
        let host = host.split(':').next()?.replace("ssh.github.com", "github.com");
        Some(Address { site: format!("https://{host}"), host, owner, name })
    }

    pub fn known_kind(&self) -> Option<ForgeKind> {
        let is_named = std::env::var("GH_HOST").is_ok_and(|host| host.eq_ignore_ascii_case(&self.host));
        if is_named || self.host.starts_with("github.") || self.host.ends_with(".ghe.com") {
            return Some(ForgeKind::Github);
        }
        (self.host == "codeberg.org" || self.host == "gitea.com").then_some(ForgeKind::Gitea)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_remote_gives_its_forge_and_never_its_login() {
        let read = |url| Address::read(url).map(|at| format!("{} {}/{}", at.site, at.owner, at.name));
        for url in [
            "https://github.com/o/r.js",
            "https://me:p@ss@GitHub.com/o/r.js.git/",
            "git@github.com:o/r.js.git",
            "ssh://git@ssh.github.com:443/o/r.js.git",
        ] {
            assert_eq!(read(url).unwrap(), "https://github.com o/r.js");
        }
        assert_eq!(read("http://u:t@127.0.0.1:3000/git/o/r.git").unwrap(), "http://127.0.0.1:3000/git o/r");
        for url in ["/srv/o/r.git", "../o/r", "file:///srv/o/r", "./a:o/r", "https://host/r", "https://host/../r"] {
            assert_eq!(read(url), None, "{url}");
        }
    }
}
