//! The owner's settings of git, for a workspace.

use super::{Git, fields};
use crate::error::Result;
use crate::process::secrets;

/// They describe the owner's repository itself, or make git miss or misread what an agent has changed.
const LEFT_OUT: &str = "include. includeif. extensions. submodule. branch. maintenance. lfs.storage core.worktree \
    core.fsmonitor core.splitindex core.ignorestat i18n.logoutputencoding";
const KEPT: [&str; 2] = ["extensions.objectformat", "extensions.partialclone"];
const FIXED: [(&str, &str); 9] = [
    ("core.repositoryformatversion", "1"),
    ("core.bare", "false"),
    ("core.logallrefupdates", "true"),
    ("core.fsmonitor", "false"),
    ("core.splitindex", "false"),
    ("core.ignorestat", "false"),
    ("i18n.logoutputencoding", "UTF-8"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

#[derive(PartialEq)]
pub struct Setting {
    pub key: String,
    /// `None` for a key that stands alone.
    value: Option<Vec<u8>>,
}

impl Setting {
    pub fn new(key: &str, value: &str) -> Setting {
        Setting { key: key.to_owned(), value: Some(value.into()) }
    }

    /// An address only loses its user and password.
    fn without_login(mut self) -> Option<Setting> {
        let mut value = String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned();
        if let Some(address) = secrets::without_login(&value) {
            value = address;
            self.value = Some(value.clone().into_bytes());
        }
        (!secrets::holds_login(&self.key) && !secrets::holds_login(&value)).then_some(self)
    }

    fn text(&self) -> Vec<u8> {
        let (group, name) = self.key.rsplit_once('.').unwrap_or_default();
        let header = match group.split_once('.') {
            Some((section, part)) => {
                [format!("[{section} ").into_bytes(), quoted(part.as_bytes()), b"]".into()].concat()
            }
            None => format!("[{group}]").into_bytes(),
        };
        let value = self.value.as_ref().map(|value| [b" = ".into(), quoted(value)].concat());
        [header, format!("\n\t{name}").into_bytes(), value.unwrap_or_default(), b"\n".into()].concat()
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

fn list(git: &Git) -> Result<Vec<Setting>> {
    let read = |field: &[u8]| {
        let mut parts = field.splitn(2, |&byte| byte == b'\n');
        let key = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        Setting { key, value: parts.next().map(<[u8]>::to_vec) }
    };
    Ok(fields(&git.call(&["config", "--list", "-z"]).bytes()?).map(read).collect())
}

/// What holds for `owner` and not for `other`: that of their repository, and of any `includeIf` that names it.
pub fn only_in(owner: &Git, other: &Git) -> Result<Vec<Setting>> {
    let mut settings = list(owner)?;
    for shared in list(other)? {
        if let Some(at) = settings.iter().position(|setting| *setting == shared) {
            settings.remove(at);
        }
    }
    Ok(settings)
}

/// The content of its `config` file.
pub fn of_workspace(mut settings: Vec<Setting>) -> Vec<u8> {
    let is_left_out = |key: &str| LEFT_OUT.split_whitespace().any(|start| key.starts_with(start));
    settings.retain(|setting| KEPT.contains(&&*setting.key) || !is_left_out(&setting.key));
    if secrets::are_forge_tokens_guarded() {
        settings = settings.into_iter().filter_map(Setting::without_login).collect();
    }
    settings.extend(FIXED.map(|(key, value)| Setting::new(key, value)));
    settings.iter().flat_map(Setting::text).collect()
}
