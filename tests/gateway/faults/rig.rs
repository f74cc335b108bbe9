//! Ways to put a gateway in trouble, and to see from outside how it fares.

use std::process::Command;

use crate::support::*;

const SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
on_list() { answer '{"tools":[{"name":"do","inputSchema":{"type":"object"}}]}'; }
echo $$ >>pids
FUNCTIONS
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"server/discover"'*) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601}}\n' "$id" ;;
    *'"initialize"'*) answer '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"sh"}}' ;;
    *'"tools/list"'*) on_list ;;
    *'"tools/call"'*) on_call ;;
  esac
done
"#;

impl Scratch {
    /// Attaches the upstream `up`, a shell script that can misbehave at full speed. `functions` defines `on_call`
    /// or `on_list`, which may use `answer RESULT` and `$id`.
    pub fn rogue(&self, functions: &str) -> &Scratch {
        self.write("rogue.sh", SERVER.replace("FUNCTIONS", functions))
            .upstreams(json!([{"id": "up", "command": "sh", "args": ["rogue.sh"]}]))
    }

    /// What the test's scripts have noted with `echo $$ >>pids`. Waits for the first.
    pub fn pids(&self) -> Vec<u64> {
        let noted = || self.read("pids").lines().map(|line| line.parse().unwrap()).collect::<Vec<_>>();
        eventually("a process", || Some(noted()).filter(|pids| !pids.is_empty()))
    }

    /// The gateway, started by `launcher` once the shell line `prelude` has run.
    pub fn command_after(&self, launcher: &[&str], prelude: &str) -> Command {
        let (plain, mut command) = (self.command(&[]), Command::new("env"));
        command
            .args(launcher)
            .args(["sh", "-ec", &format!("{prelude}; exec \"$0\"")])
            .arg(plain.get_program());
        command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(&self.project);
        command
    }
}

/// A number from `/proc/PID/status`.
pub fn status(pid: u64, key: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

/// That the process has never held as much as `megabytes`.
#[track_caller]
pub fn assert_peak_below(pid: u64, megabytes: u64) {
    let peak = status(pid, "VmHWM").unwrap() * 1024 / 1_000_000;
    println!("peak memory: {peak} MB");
    assert!(peak < megabytes, "the gateway grew to {peak} MB");
}

pub fn children(parent: u64) -> Vec<u64> {
    let names = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    let pids = names.filter_map(|name| name.to_str()?.parse().ok());
    pids.filter(|&pid| status(pid, "PPid") == Some(parent) && is_running(pid)).collect()
}

#[track_caller]
pub fn assert_all_end(pids: &[u64]) {
    eventually("the end of every process", || (!pids.iter().any(|&pid| is_running(pid))).then_some(()));
}

/// Ends the session, and shows that no reply was left over and no child stays.
#[track_caller]
pub fn assert_clean_end(mut client: Client) {
    client.request("ping", json!({})).result();
    let is_reply = |line: &&&str| serde_json::from_str::<Value>(line).unwrap().get("method").is_none();
    assert_eq!(client.unread().iter().find(is_reply), None);
    let children = children(client.pid());
    client.end_input();
    assert!(client.exit().success(), "{}", client.stderr());
    assert_all_end(&children);
}

pub fn deny(tool: &str) -> Value {
    json!({"id": "no", "event": "PreToolUse", "type": "rule", "matcher": tool, "decision": "deny"})
}
