//! `ctx setup`: what each tool needs in order to use the memory, added to the user's files and taken out again.

pub mod git;
pub mod loop_script;
mod piece;
pub mod sync;

pub use piece::Piece;
use serde_json::json;

use crate::document::marked::{self, Markers};
use crate::error::{Error, Result};
use crate::store::{Store, file};
use crate::template;

pub const TOOLS: [&str; 8] =
    ["claude-code", "codex", "gemini", "opencode", "cursor", "copilot", "aider", "windsurf"];
const SKILLS: [&str; 3] = ["work-on-milestone", "grill-me", "wrap-up"];

pub struct Recipe {
    /// Each with its file, relative to the project's folder.
    pub pieces: Vec<(String, Piece)>,
    /// What is left for the user to do.
    pub remark: &'static str,
}

pub fn recipe(store: &Store, tool: &str) -> Result<Recipe> {
    let dir = store.name(&store.dir);
    let text = template::render("instructions.md", json!({ "dir": dir }))?;
    let block = |file: &str, markers: Markers, header: &'static str| {
        (file.to_owned(), Piece::Block { markers, header, text: text.clone() })
    };
    let agents = |file: &str| block(file, if file == "CLAUDE.md" { marked::CLAUDE } else { marked::AGENTS }, "");
    // These two read the second file only while there is no first, so creating the first would hide it.
    let either = |first: &str, second: &str| {
        agents(if !store.root.join(first).exists() && store.root.join(second).exists() { second } else { first })
    };
    let entry = |file: &str, parent: &'static str, value| (file.to_owned(), Piece::JsonEntry { parent, value });
    let server = json!({ "command": "ctx", "args": ["mcp", "serve"] });
    let skills = |folder: &str| {
        SKILLS.map(|name| {
            (
                format!("{folder}/skills/{name}/SKILL.md"),
                Piece::File(template::source(&format!("skills/{name}.md")).unwrap_or_default()),
            )
        })
    };
    let (pieces, remark): (Vec<Vec<_>>, _) = match tool {
        "claude-code" | "claude" => {
            let own = vec![
                either("CLAUDE.md", "AGENTS.md"),
                entry(".mcp.json", "mcpServers", server),
                (".claude/settings.json".into(), Piece::StartHook),
            ];
            (vec![own, skills(".claude").into()], "with `claude -p`, allow the tools with --allowedTools mcp__ctx")
        }
        "codex" => (
            vec![vec![agents("AGENTS.md"), (".codex/config.toml".into(), Piece::CodexServer)]],
            "Codex reads this only once you have trusted the project",
        ),
        "gemini" => {
            let own = vec![agents("GEMINI.md"), entry(".gemini/settings.json", "mcpServers", server)];
            (vec![own, skills(".agents").into()], "Gemini CLI reads this only once you have trusted the folder")
        }
        "opencode" => {
            let file = if store.root.join("opencode.jsonc").exists() { "opencode.jsonc" } else { "opencode.json" };
            let server = json!({ "type": "local", "command": ["ctx", "mcp", "serve"] });
            (vec![vec![either("AGENTS.md", "CLAUDE.md"), entry(file, "mcp", server)], skills(".agents").into()], "")
        }
        "cursor" => {
            let rule = block(
                ".cursor/rules/ctx.mdc",
                marked::AGENTS,
                "---\ndescription: Project memory\nalwaysApply: true\n---\n",
            );
            (
                vec![vec![rule, entry(".cursor/mcp.json", "mcpServers", server)]],
                "switch the server on in Cursor's settings",
            )
        }
        "copilot" => {
            let for_editor = json!({ "type": "stdio", "command": "ctx", "args": ["mcp", "serve"] });
            (
                vec![vec![
                    block(".github/copilot-instructions.md", marked::COPILOT, ""),
                    entry(".vscode/mcp.json", "servers", for_editor),
                    entry(".mcp.json", "mcpServers", server),
                ]],
                "Copilot CLI reads .mcp.json only once you have trusted the folder",
            )
        }
        "aider" => {
            let files = vec!["AGENTS.md".to_owned(), format!("{dir}/{}", crate::store::CONSTITUTION)];
            (
                vec![vec![agents("AGENTS.md"), (".aider.conf.yml".into(), Piece::AiderReading(files))]],
                "aider has no MCP; in its chat, `/run ctx agent` adds the packet",
            )
        }
        "windsurf" => (
            vec![vec![block(".windsurf/rules/ctx.md", marked::AGENTS, "---\ntrigger: always_on\n---\n")]],
            "Windsurf keeps MCP servers outside the project. In ~/.config/devin/mcp_config.json (before it became Devin Desktop, ~/.codeium/windsurf/mcp_config.json), add under \"mcpServers\":\n  \
             \"ctx\": {\"command\": \"ctx\", \"args\": [\"mcp\", \"serve\", \"--context-dir\", \"/path/to/.context\"]}",
        ),
        _ => {
            return Err(Error::usage(format!("ctx cannot set up `{tool}`"))
                .hint(format!("it knows git, {}", TOOLS.join(", "))));
        }
    };
    Ok(Recipe { pieces: pieces.concat(), remark })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Add,
    Remove,
}

/// What became of one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetupOutcome {
    Created,
    Updated,
    Removed,
    Unchanged,
    /// It has a marked block that differs from ours, and stays.
    OtherBlock,
}

/// The Go tool's hooks call commands that are gone, and so fail in every session.
pub fn go_hooks(store: &Store) -> Option<Error> {
    let has_hook =
        |name: &&str| file::read_required(&store.root.join(name)).is_ok_and(|text| text.contains("ctx system "));
    let name = [".claude/settings.json", ".claude/settings.local.json"].into_iter().find(has_hook)?;
    Some(Error::environment(format!("{name} has hooks of the Go ctx")).hint("remove those that call `ctx system`"))
}

impl Recipe {
    /// All files or none. Returns each file with what became of it.
    pub fn apply(&self, store: &Store, direction: Direction) -> Result<Vec<(SetupOutcome, &str)>> {
        store.transact(|transaction| {
            let mut outcomes = Vec::new();
            for (name, piece) in &self.pieces {
                let path = store.root.join(name);
                let old = transaction.read(&path)?;
                let text = old.as_deref().map_or("", String::as_str);
                let new = if direction == Direction::Add { piece.add(text) } else { piece.remove(text) };
                let new = new.map_err(|why| {
                    Error::environment(format!("cannot change {name}: {why}"))
                        .hint("nothing was written; `ctx setup TOOL` shows what to add by hand")
                })?;
                let outcome = match &old {
                    _ if new == text && piece.differs_in(text) => SetupOutcome::OtherBlock,
                    _ if new == text => SetupOutcome::Unchanged,
                    None => SetupOutcome::Created,
                    Some(_) if piece.is_husk(&new) && !path.is_symlink() => SetupOutcome::Removed,
                    Some(_) => SetupOutcome::Updated,
                };
                match outcome {
                    SetupOutcome::Removed => {
                        transaction.then(move || file::remove_with_empty_folders(&store.root, name.as_ref()))
                    }
                    SetupOutcome::Created | SetupOutcome::Updated => transaction.write(&path, new)?,
                    SetupOutcome::Unchanged | SetupOutcome::OtherBlock => {}
                }
                outcomes.push((outcome, name.as_str()));
            }
            Ok(outcomes)
        })
    }
}
