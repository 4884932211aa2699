//! What a sandbox shows of the home folder. Toolchains live there, so all is readable that is not named here.

use std::path::{Path, PathBuf};

use crate::agent::adapter::Home;
use crate::agent::tool::Tool;
use crate::process::sandbox::{Access, Sandbox};

const LOGINS: &str = ".ssh .gnupg .netrc .git-credentials .config/git/credentials .git-credential-cache \
    .cache/git/credential .config/gh .config/hub .config/glab-cli .config/github-copilot \
    .aws .azure .config/gcloud .gsutil .boto .oci .kube .config/doctl .fly .wrangler .config/.wrangler .terraform.d \
    .terraformrc .pulumi .vault-token .config/rclone .docker .config/containers .config/helm \
    .npmrc .yarnrc .yarnrc.yml .pypirc .config/pypoetry/auth.toml .cargo/credentials .cargo/credentials.toml \
    .gem/credentials .m2/settings.xml .gradle/gradle.properties .config/composer/auth.json .cache/huggingface/token \
    .pgpass .my.cnf .env .password-store .local/share/keyrings .config/op .1password .config/sops \
    .mozilla .config/google-chrome .config/chromium .bash_history .zsh_history .local/share/fish";

const CACHES: &str = ".npm/_cacache .cache/yarn .yarn/berry/cache .cache/pnpm .local/share/pnpm/store .bun/install/cache \
    .cache/node .cache/node-gyp .cache/deno .cache/pip .cache/uv .cache/pypoetry .cargo/registry .cargo/git \
    .cargo/.package-cache .cargo/.package-cache-mutate .cargo/.global-cache .cache/sccache .cache/ccache go/pkg \
    .cache/go-build .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .gradle/jdks .bundle/cache \
    .nuget/packages .cache/composer";

/// What tools must be able to write, and can make anew. Each job has its own, so that it reaches no daemon outside.
const SCRATCH: &str = ".gradle/native .gradle/daemon .gradle/workers .gradle/.tmp .gradle/notifications \
    .gradle/kotlin-profile .kotlin .npm/_logs .npm/_npx .local/state/pnpm .cache/golangci-lint";

/// The variables that move a folder out of HOME.
const MOVED: [(&str, &str); 7] = [
    (".config/", "XDG_CONFIG_HOME"),
    (".cache/", "XDG_CACHE_HOME"),
    (".local/share/", "XDG_DATA_HOME"),
    (".local/state/", "XDG_STATE_HOME"),
    (".cargo/", "CARGO_HOME"),
    (".gradle/", "GRADLE_USER_HOME"),
    ("go/", "GOPATH"),
];

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// A path as the user gives it: from `folder`, or with `~/` from HOME.
pub fn resolve(path: &str, folder: &Path) -> PathBuf {
    path.strip_prefix("~/").zip(variable("HOME")).map_or_else(|| folder.join(path), |(rest, home)| home.join(rest))
}

/// Each place that these names may stand for, with the folder that it is counted from.
fn places(names: &str) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    names.split_whitespace().flat_map(|name| {
        let moved = MOVED.iter().filter_map(move |(start, other)| variable(other).zip(name.strip_prefix(start)));
        moved.chain(variable("HOME").zip(Some(name))).map(|(top, rest)| (top.join(rest), top))
    })
}

fn folders_of(home: &Home) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let moved = Some(home.variable).filter(|name| !name.is_empty()).and_then(variable);
    places(home.folders).chain(moved.map(|folder| (folder.clone(), folder)))
}

pub fn confine(sandbox: &mut Sandbox) {
    // For root, as in a container, yarn 1 takes this for its home.
    let yarns_home = Path::new("/usr/local/share");
    let yarns_cache =
        rustix::process::geteuid().is_root().then(|| (yarns_home.join(".cache/yarn"), yarns_home.into()));
    for (path, top) in places(CACHES).chain(yarns_cache) {
        sandbox.overlay_down_to(&top, &path);
        sandbox.set(path, Access::Write);
    }
    for (path, top) in places(SCRATCH) {
        sandbox.overlay_down_to(&top, &path);
        sandbox.set(path, Access::Hidden);
    }
    let of_agents =
        Tool::ALL.iter().flat_map(|tool| folders_of(&tool.home).chain(places(tool.home.mixed.unwrap_or_default())));
    for (path, _) in places(LOGINS).chain(of_agents) {
        sandbox.set(path, Access::Hidden);
    }
}

/// The agent finds its folder as it would be with only its login, history and settings in it.
pub fn admit(sandbox: &mut Sandbox, home: &Home) {
    sandbox.variables.extend(home.keys.split_whitespace().map(str::to_owned));
    for (folder, top) in folders_of(home) {
        sandbox.overlay_down_to(&top, &folder);
        for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let is_in = |names: &str| names.split_whitespace().any(|name| path.ends_with(name));
            let is_script =
                path.extension().is_some_and(|end| ["sh", "py", "js", "md"].iter().any(|known| end == *known));
            match path.canonicalize() {
                _ if is_in(home.state) && !path.is_symlink() => sandbox.set(&path, Access::Write),
                // Settings are often links into a folder of dotfiles.
                Ok(target) if is_in(home.settings) || is_in(home.state) || is_script => {
                    sandbox.show_at(&path, target)
                }
                _ => {}
            }
        }
    }
    let moved = Some(home.variable).filter(|name| !name.is_empty()).and_then(variable).or_else(|| variable("HOME"));
    moved.zip(home.mixed).into_iter().for_each(|(folder, name)| sandbox.set(folder.join(name), Access::Copied));
}
