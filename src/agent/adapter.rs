//! What ctx needs to know of an agent CLI.

use std::path::PathBuf;

use serde_json::Value;

use super::event::{Event, Memory, Usage};

pub struct Adapter {
    /// Also the name of the program.
    pub name: &'static str,
    /// The arguments for one session, with the prompt on stdin.
    pub arguments: fn(&Request) -> Vec<String>,
    pub environment: fn(&Request) -> Vec<(&'static str, String)>,
    /// The events in one line of JSON; `None` if the line is not this agent's.
    pub decode: fn(&Value, &mut Memory) -> Option<Vec<Event>>,
    /// Files that the arguments name, to be written to `Request::scratch`.
    pub files: &'static [(&'static str, &'static str)],
    /// For an agent that would not pass the prompt on as it is.
    pub escape_prompt: Option<fn(&str) -> String>,
    /// For an agent that reports its usage in the file `USAGE_FILE`, and not in its output.
    pub read_usage: Option<fn(&Value) -> Usage>,
    /// What the arguments let the agent do, for the user to read.
    pub grants: &'static str,
    pub reports_cost: bool,
    pub takes_turn_limit: bool,
    /// Variables that make the agent bill an API account instead of a subscription.
    pub billing_variables: &'static [&'static str],
    pub how_to_log_in: &'static str,
    pub how_to_permit: &'static str,
    pub home: Home,
}

/// What an agent needs of the user's, in a sandbox that otherwise hides it. Lists are of words.
pub struct Home {
    /// Its folders, below HOME.
    pub folders: &'static str,
    /// A variable that names another place for the first of them.
    pub variable: &'static str,
    /// In those folders: its login and its history, which it may write.
    pub state: &'static str,
    /// In those folders: what it may only read, since the user's own sessions obey it. So it is with any script there.
    pub settings: &'static str,
    /// A file in HOME that holds both.
    pub mixed: Option<&'static str>,
    /// The variables of its login. A `*` at the end stands for anything.
    pub keys: &'static str,
}

impl Home {
    pub(super) const NONE: Home =
        Home { folders: "", variable: "", state: "", settings: "", mixed: None, keys: "" };
}

/// For an agent that can use any provider's models.
pub(super) const PROVIDER_KEYS: &str = "OPENAI_* ANTHROPIC_* GEMINI_* GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY \
    OPENROUTER_* DEEPSEEK_* GROQ_* MISTRAL_* XAI_* AZURE_OPENAI_* AZURE_API_* AIDER_* OPENCODE_*";

pub(super) const USAGE_FILE: &str = "usage.json";

impl Adapter {
    /// What holds for an agent unless it says otherwise.
    pub(super) const PLAIN: Adapter = Adapter {
        name: "",
        arguments: |_| Vec::new(),
        environment: |_| Vec::new(),
        decode: |_, _| None,
        files: &[],
        escape_prompt: None,
        read_usage: None,
        grants: "",
        reports_cost: false,
        takes_turn_limit: false,
        billing_variables: &[],
        how_to_log_in: "",
        how_to_permit: "",
        home: Home::NONE,
    };
}

/// What one session of an agent is allowed.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub read_only: bool,
    /// It runs in a sandbox already, in which one of its own may not start.
    pub is_confined: bool,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub max_cost: Option<f64>,
    /// Folders that a commit writes to.
    pub git_dirs: Vec<String>,
    /// In a workspace: the top of the owner's checkout, and of that workspace.
    pub work_trees: Option<(PathBuf, PathBuf)>,
    /// Files to hand to an agent that cannot open any by itself.
    pub reading: Vec<String>,
    /// A folder for the files of this session. `loop.sh` has none.
    pub scratch: Option<PathBuf>,
    /// The user's own arguments. They come last, and a default that they set is left out.
    pub extra: Vec<String>,
}

impl Request {
    pub(super) fn scratch_file(&self, name: &str) -> Option<String> {
        self.scratch.as_ref().map(|folder| folder.join(name).display().to_string())
    }

    /// Whether the user's arguments hold one of these flags.
    pub(super) fn sets(&self, flags: &[&str]) -> bool {
        self.extra.iter().any(|argument| flags.contains(&argument.split('=').next().unwrap_or_default()))
    }
}

/// Splits fixed arguments that hold no spaces.
pub(super) fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

pub(super) fn option(flag: &str, value: Option<impl ToString>) -> Vec<String> {
    value.map_or_else(Vec::new, |value| vec![flag.to_owned(), value.to_string()])
}
