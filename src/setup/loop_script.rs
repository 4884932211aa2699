//! `loop.sh`, a plain shell loop.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::agent::adapter::Request;
use crate::agent::tool::Tool;
use crate::error::{Error, Result};
use crate::store::scaffold::{IfPresent, Written};
use crate::store::{self, Store};
use crate::template;
use crate::text::{hash, shell_word};

/// The last line of a script holds a hash of the rest, which tells an edited script from one that is not.
const SEAL: &str = "# Unedited, this script has the hash ";

/// The flags of `ctx loop`.
#[derive(Debug, Default)]
pub struct Script {
    pub tool: Option<String>,
    pub agent_cmd: Option<String>,
    pub model: Option<String>,
    pub check: Option<String>,
    pub prompt: Option<PathBuf>,
    pub completion: Option<String>,
    pub max_iterations: Option<u32>,
}

impl Script {
    /// A script that someone has edited is saved first.
    pub fn write(&self, store: &Store, path: &Path) -> Result<Written> {
        let script = self.render(store, path)?;
        store.transact(|transaction| {
            if transaction.read(path)?.is_some_and(|old| is_unedited(&old)) {
                transaction.write(path, script.clone())?;
            }
            transaction.generate(path, &script, IfPresent::SaveAndReplace)
        })
    }

    pub fn render(&self, store: &Store, path: &Path) -> Result<String> {
        let word = |path: &Path| shell_word(&relative(&store.root, &store.root.join(path)).to_string_lossy());
        let mut exports = Vec::new();
        let mut memory = vec![word(&store.dir)];
        if store.dir != store.root.join(".context") {
            exports.push(("CTX_DIR", word(&store.dir)));
        }
        if !store.uses_own_plan() {
            exports.push(("CTX_PLAN", word(&store.plan)));
            memory.retain(|_| store.dir.is_dir());
            memory.extend(store.plan.starts_with(&store.root).then(|| word(&store.plan)));
        }
        let prompt = self.prompt.as_ref().or(store.config.prompt.as_ref());
        let to_root = relative(path.parent().unwrap_or(path), &store.root);
        let completion = self.completion.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let script = template::render(
            "loop.sh.j2",
            json!({
                "agent": self.agent_line(store)?,
                "check": self.check.as_deref().map_or("true".into(), shell_line),
                "prompt": word(prompt.map_or(Path::new("PROMPT.md"), PathBuf::as_path)),
                "max_iterations": self.max_iterations.unwrap_or(10),
                "to_root": if to_root.as_os_str().is_empty() { String::new() } else { format!("/{}", shell_word(&to_root.to_string_lossy())) },
                "exports": exports,
                "memory": memory.join(" "),
                "completion": completion.map(|text| format!(" --completion={}", shell_word(text))).unwrap_or_default(),
            }),
        )?;
        Ok(format!("{script}{SEAL}{:016x}\n", hash(script.as_bytes())))
    }

    fn agent_line(&self, store: &Store) -> Result<String> {
        let config = &store.config;
        let (name, command) = match (&self.tool, &self.agent_cmd) {
            (None, None) if config.acp.is_some() => {
                return Err(Error::usage("a shell loop cannot speak the Agent Client Protocol")
                    .hint("use `ctx run`, or give --tool or --agent-cmd"));
            }
            (None, None) => (&config.tool, &config.agent_cmd),
            (tool, command) => (tool, command),
        };
        if let Some(command) = command {
            return Ok(shell_line(command));
        }
        let name = name.as_deref().unwrap_or("claude");
        if name == "generic" {
            return Ok(
                "bash -c \"${CTX_AGENT_CMD:?set it to a command that reads a prompt on stdin, or edit loop.sh}\""
                    .into(),
            );
        }
        let tool: Tool = name.parse().map_err(Error::usage)?;
        const GIT_DIR: &str = "@git-dir";
        let memory = [store.path(store::CONSTITUTION), store.plan.clone(), store.path(store::CONVENTIONS)];
        let request = Request {
            model: self.model.clone().or_else(|| config.model.clone()),
            git_dirs: vec![GIT_DIR.into()],
            reading: memory.iter().map(|path| relative(&store.root, path).display().to_string()).collect(),
            extra: config.agent_args.clone(),
            ..Request::default()
        };
        let variables =
            (tool.environment)(&request).into_iter().map(|(name, value)| format!("{name}={}", shell_word(&value)));
        let words = tool.command_line(&request).into_iter().map(|word| match word == GIT_DIR {
            true => "\"$(git rev-parse --git-common-dir 2>/dev/null || pwd)\"".into(),
            false => shell_word(&word),
        });
        Ok(variables.chain(words).collect::<Vec<_>>().join(" "))
    }
}

/// In a shell of its own, so that nothing in it can end or garble the script.
fn shell_line(command: &str) -> String {
    format!("bash -c {}", shell_word(command))
}

fn is_unedited(script: &str) -> bool {
    script.rsplit_once(SEAL).is_some_and(|(body, seal)| seal == format!("{:016x}\n", hash(body.as_bytes())))
}

/// The way from one absolute folder to an absolute path.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    from.components()
        .skip(shared)
        .map(|_| std::path::Component::ParentDir)
        .chain(to.components().skip(shared))
        .collect()
}
