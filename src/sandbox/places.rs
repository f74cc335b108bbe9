//! Well-known places: what is hidden, and where programs, runtimes and caches are.

use std::path::{Path, PathBuf};

/// In the user's folder: key stores, files that a shell or desktop runs, and the clients' configs.
#[rustfmt::skip]
pub const HIDDEN: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pgpass", ".npmrc", ".pypirc",
    ".git-credentials", ".password-store", ".vault-token", ".terraform.d", ".mcp-auth", ".cargo/credentials.toml",
    ".config/gcloud", ".config/gh", ".config/op", ".config/git", ".gitconfig", ".local/share/keyrings",
    ".mozilla", ".config/google-chrome", ".config/chromium", "Library/Keychains", "Library/Cookies",
    "Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",

    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".bash_history",
    ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".zsh_history", ".config/fish",
    ".config/autostart", ".config/systemd", ".config/environment.d", "Library/LaunchAgents",

    ".claude", ".claude.json", ".codex", ".copilot", ".cursor", ".gemini", ".codeium", ".config/toolfunnel",
    ".config/opencode", ".local/share/opencode", ".config/Claude", ".config/Code",
    "Library/Application Support/Claude", "Library/Application Support/Code",
];
/// Variables that move one of those elsewhere.
pub const HIDDEN_BY_VARIABLE: [&str; 4] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GNUPGHOME", "KUBECONFIG"];
/// Hidden if the gateway runs as root. For any other user, their file modes do that.
pub const HIDDEN_FROM_ROOT: [&str; 6] =
    ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

/// Where version managers keep runtimes, in the user's folder. Their shims lead there.
#[rustfmt::skip]
pub const RUNTIMES: &[&str] = &[
    ".nvm", ".volta", ".fnm", ".nodenv", ".bun", ".deno/bin", ".pyenv", ".rbenv", ".asdf", ".sdkman", ".rustup",
    ".tool-versions", ".python-version", ".config/mise", ".local/share/mise", ".local/share/fnm",
    ".local/share/pnpm", UV_PYTHONS, BROWSERS, "Library/Caches/ms-playwright", ".config/git/ignore",
];
pub const UV_PYTHONS: &str = ".local/share/uv/python";
pub const BROWSERS: &str = ".cache/ms-playwright";

/// Variables that name certificates or code, which are read and not written.
#[rustfmt::skip]
pub const READ_BY_VARIABLE: &[&str] = &[
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT",
    "NPM_CONFIG_CAFILE", "npm_config_cafile", "PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "JAVA_HOME",
    "PLAYWRIGHT_BROWSERS_PATH",
];

/// Each variable, and the place in a program's own folder that it is set to.
pub const CACHES: [(&str, &str); 5] = [
    ("XDG_CACHE_HOME", "cache"),
    ("npm_config_cache", "npm"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("UV_CACHE_DIR", "cache/uv"),
    ("UV_TOOL_DIR", "uv-tools"),
];

/// For npx and uvx: the public registry, what shows that a cache is filled, and the variable that means "stay offline".
pub const REGISTRIES: [(&str, &str, &str); 2] = [
    ("registry.npmjs.org", "npm/_npx", "npm_config_offline"),
    ("pypi.org", "cache/uv/archive-v0", "UV_OFFLINE"),
];

/// The user's settings for registries and git, and the variable that names another file for each.
pub const SETTINGS: [(&str, &str); 5] = [
    (".npmrc", "npm_config_userconfig"),
    (".config/uv/uv.toml", "UV_CONFIG_FILE"),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/git/config", "GIT_CONFIG_GLOBAL"),
    (".gitconfig", "GIT_CONFIG_GLOBAL"),
];

/// The published memory server keeps its data beside its own code.
pub const MEMORY_SERVER: &str = "@modelcontextprotocol/server-memory";

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

pub fn is_script(path: &Path) -> bool {
    let extensions = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "php", "pl", "lua", "sh", "jar", "dll"];
    has_extension(path, &extensions)
}

/// A program writes such a file by making others beside it.
pub fn is_database(path: &Path) -> bool {
    has_extension(path, &["db", "sqlite", "sqlite3", "duckdb", "jsonl"])
}

/// What the programs in the folder `bin` are installed with. The rest of a prefix such as `~/.cargo` or `~/.local`
/// is the user's own.
pub fn installation(bin: &Path, user: &Path) -> Vec<PathBuf> {
    let Some(prefix) = bin.parent().filter(|_| bin.ends_with("bin")) else { return Vec::new() };
    let share = (prefix != user && prefix != user.join(".local")).then_some("share");
    let parts = ["bin", "lib", "lib64", "libexec", "include", "ssl", "pyvenv.cfg"];
    parts.into_iter().chain(share).map(|part| prefix.join(part)).collect()
}

/// The folder that holds a program's code and its packages, if it is part of one below `limits`.
pub fn package<'a>(program: &'a Path, limits: &[&Path]) -> Option<&'a Path> {
    let folders =
        || program.ancestors().skip(1).take_while(|path| limits.iter().all(|limit| !limit.starts_with(path)));
    let has_manifest = |folder: &&Path| {
        ["node_modules", "package.json", "pyproject.toml"].iter().any(|name| folder.join(name).exists())
    };
    (folders().filter(|folder| folder.ends_with("node_modules")).last())
        .or_else(|| folders().find(has_manifest))
        .or_else(|| folders().next().filter(|_| is_script(program)))
}
