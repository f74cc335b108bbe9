//! Files.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn read(path: impl AsRef<std::path::Path>) -> String {
    format!("out = open({:?}).read()", path.as_ref())
}

fn write(path: impl AsRef<std::path::Path>) -> String {
    format!("open({:?}, 'w').write('new')", path.as_ref())
}

#[test]
fn a_confined_server_and_its_children_reach_the_project_and_no_other_file_of_the_user() {
    for system in systems() {
        let scratch = Scratch::new();
        let (key, diary) = (scratch.user_file(".ssh/id", "key"), scratch.user_file("notes/diary", "dear"));
        let mut probes = Probes::start(&scratch, system, json!({}));

        probes.allowed("os.mkdir('d'); open('d/a', 'w').write('x'); os.rename('d/a', 'b'); os.remove('b')");
        probes.allowed("import tempfile; tempfile.TemporaryFile().write(b'x'); open('/dev/null', 'w'); open('/etc/passwd')");
        for hidden in [&key, &diary, &scratch.home.join("mcp/expose.json")] {
            assert_has(&probes.refused(&read(hidden)), "`toolfunnel sandbox confined`");
        }
        probes.refused(&format!("os.listdir({:?})", scratch.root));
        probes.refused(&format!(
            "import subprocess; subprocess.run(['cat', {key:?}], check=True, capture_output=True)"
        ));
        probes.refused(&format!("os.link({key:?}, 'hard')"));
        symlink(&key, scratch.project.join("soft")).unwrap();
        probes.refused(&read("soft"));
        probes.refused(&format!("open({:?}, 'a')", scratch.root.join("probe/probe.py")));
        let planted = scratch.root.join(".bashrc");
        probes.refused_with(&write(&planted), || assert!(!planted.exists()));
        for damage in [
            "open(path, 'w')",
            "os.truncate(path, 0)",
            "os.open(path, os.O_RDONLY | os.O_TRUNC)",
            "os.open(path, 3 | os.O_TRUNC)",
            "os.remove(path)",
            "os.rename(path, 'taken')",
            "open('own', 'w'); os.rename('own', path)",
        ] {
            fs::write(&diary, "dear").unwrap();
            probes.refused_with(&format!("path = {diary:?}; {damage}"), || {
                assert_eq!(scratch.read(&diary), "dear")
            });
        }
    }
}

#[test]
fn a_file_that_may_only_be_read_cannot_be_emptied() {
    for system in systems() {
        let scratch = Scratch::new();
        let file = scratch.user_file("docs/a", "text");
        let mut probes = Probes::start(&scratch, system, json!({"sandbox": {"allowRead": ["~/docs"]}}));
        assert_eq!(probes.allowed(&read(&file)), "text");
        let by_openat2 = "syscall(437, -100, path.encode(), (ctypes.c_uint64 * 3)(os.O_TRUNC, 0, 0), 24)";
        for damage in ["os.open(path, os.O_RDONLY | os.O_TRUNC)", by_openat2] {
            fs::write(&file, "text").unwrap();
            probes.refused_with(&format!("path = {file:?}; {damage}"), || {
                assert_eq!(scratch.read(&file), "text")
            });
        }
    }
}

#[test]
fn keys_and_the_gateway_s_files_stay_hidden_inside_a_granted_folder_unless_they_are_named() {
    for system in [NEWEST, System { level: 1, is_unprivileged: true }] {
        let scratch = Scratch::new();
        let [key, cloud, client, note, dotfile] =
            [".ssh/id", ".aws/credentials", ".claude.json", "notes/a", "dotfiles/zshrc"]
                .map(|path| scratch.user_file(path, "text"));
        scratch.user_file(".ssh/other", "");
        symlink(&dotfile, scratch.root.join(".zshrc")).unwrap();
        symlink(".ssh", scratch.root.join("keys")).unwrap();
        let entry = json!({"args": [scratch.root], "sandbox": {"allowRead": ["~/.aws"]}});
        let mut probes = Probes::start(&scratch, system, entry);

        probes.refused(&format!("os.rename({:?}, {note:?})", scratch.root.join(".ssh/other")));
        probes.allowed(&format!("os.listdir({:?}); {}; {}", scratch.root, write(&note), read(&cloud)));
        for hidden in
            [&key, &client, &dotfile, &scratch.root.join("keys/id"), &scratch.home.join("mcp/expose.json")]
        {
            probes.refused(&read(hidden));
        }
        for kept in [&cloud, &dotfile, &scratch.root.join(".profile"), &scratch.home.join("hooks/new")] {
            probes.refused_with(&write(kept), || assert_ne!(scratch.read(kept), "new"));
        }
        probes.refused(&format!(
            "os.rename({:?}, {:?})",
            scratch.root.join(".ssh"),
            scratch.root.join("moved")
        ));
    }
}

#[test]
fn a_project_that_is_the_user_s_folder_is_not_granted() {
    let mut scratch = Scratch::new();
    scratch.project = scratch.root.clone();
    let note = scratch.user_file("notes/a", "text");
    Probes::start(&scratch, NEWEST, json!({})).refused(&read(note));
}

#[test]
fn a_denial_beats_every_grant() {
    let scratch = Scratch::new();
    let [secret, hook, code] =
        [".env", ".git/hooks/a", "src/a"].map(|path| scratch.user_file(&format!("project/{path}"), "text"));
    let rules =
        json!({"denyRead": [".env"], "denyWrite": ["${PROJECT_DIR}/.git"], "allowWrite": [".git/hooks"]});
    let mut probes = Probes::start(&scratch, NEWEST, json!({"args": ["./.env"], "sandbox": rules}));
    probes.allowed(&format!("{}; {}", write(code), read(&hook)));
    probes.refused(&read(&secret));
    for kept in [&secret, &hook] {
        probes.refused_with(&write(kept), || assert_eq!(scratch.read(kept), "text"));
    }
}

#[test]
fn paths_in_the_entry_are_granted_and_a_database_gets_its_folder() {
    let scratch = Scratch::new();
    let [plain, option, variable, neighbour] =
        ["a/x", "b/x", "c/x", "c/y"].map(|path| scratch.user_file(path, ""));
    let database = scratch.user_file("data/old.db", "");
    let args = json!([scratch.root.join("a"), "--out=~/b", "--db", database]);
    let mut probes = Probes::start(&scratch, NEWEST, json!({"args": args, "env": {"FILE": variable}}));
    for granted in [plain, option, variable] {
        probes.allowed(&write(granted));
    }
    probes.allowed(&format!("import sqlite3; sqlite3.connect({database:?}).execute('create table t (a)')"));
    probes.refused(&read(neighbour));
}

#[test]
fn a_link_that_the_server_plants_is_not_followed_at_its_next_start() {
    let scratch = Scratch::new();
    let diary = scratch.user_file("notes/diary", "dear");
    scratch.user_file("project/data/a", "");
    let entry = json!({"args": ["./data"]});
    let plant = format!("os.rename('data', 'old'); os.symlink({:?}, 'data')", scratch.root.join("notes"));
    Probes::start(&scratch, NEWEST, entry.clone()).allowed(&plant);
    Probes::start(&scratch, NEWEST, entry).refused(&read(diary));
}

#[test]
fn one_server_cannot_reach_the_caches_of_another() {
    let scratch = Scratch::new();
    let entries = ["a", "b"].map(|id| scratch.probe(id, json!({})));
    scratch.upstreams(json!(entries)).settings(json!({"sandbox": true}));
    scratch.write("hooks/hooks.manifest.json", json!({"version": 1, "default": "allow", "hooks": []}));
    let mut client = scratch.connect();
    let cache =
        client.run("a_run", json!({"code": "out = os.environ['npm_config_cache']; os.mkdir(out)"})).ok();
    let plant = json!({"code": write(format!("{cache}/code"))});
    assert_has(&client.run("b_run", plant.clone()).failed(), "Permission denied");
    client.run("a_run", plant).ok();
}

#[test]
fn the_user_s_registry_settings_are_passed_on_without_their_credentials() {
    let scratch = Scratch::new();
    let settings = "@compass:registry=https://me:hunter2@npm.example/\n//npm.example/:_authToken=hunter2\n";
    let (npmrc, gitconfig) =
        (scratch.user_file(".npmrc", settings), scratch.user_file(".gitconfig", "[user]\n"));
    let mut probes = Probes::start(&scratch, NEWEST, json!({}));
    probes.refused(&read(npmrc));
    let copy = probes.allowed("out = open(os.environ['npm_config_userconfig']).read().strip()");
    assert_eq!(copy, "@compass:registry=https://npm.example/");
    probes.allowed(&read(&gitconfig));
    probes.refused(&write(&gitconfig));
}

#[test]
fn a_descriptor_that_the_gateway_inherited_is_not_passed_on() {
    let scratch = Scratch::new();
    let key = scratch.user_file(".ssh/id", "key");
    let mut probes = Probes::start_with(&scratch, json!({}), || {
        let mut command = Command::new("sh");
        scratch
            .isolate(command.args(["-c", r#"exec "$0" 9<"$1""#, env!("CARGO_BIN_EXE_toolfunnel")]).arg(key));
        command
    });
    probes.refused("assert os.read(9, 3) == b'key'");
}

#[test]
fn the_temporary_folder_ends_with_its_server() {
    let scratch = Scratch::new();
    let mut probes = Probes::start(&scratch, NEWEST, json!({}));
    let folder = PathBuf::from(probes.allowed("out = os.environ['TMPDIR']; open(out + '/a', 'w')"));
    assert!(folder.join("a").exists());
    probes.0.end_input();
    assert!(probes.0.exit().success() && !folder.exists());
}

#[test]
fn an_env_file_that_the_server_can_write_does_not_widen_its_reach() {
    let scratch = Scratch::new();
    let diary = scratch.user_file("notes/diary", "dear");
    scratch.user_file("project/.env", &format!("NODE_PATH={}/notes", scratch.root.display()));
    let mut probes = Probes::start(&scratch, NEWEST, json!({"envFile": ".env"}));
    assert_has(&probes.allowed("out = os.environ['NODE_PATH']"), "notes");
    probes.refused(&read(diary));
}
