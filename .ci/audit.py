#!/usr/bin/env python3
"""Checks what audit/ says against the tree, and prints the rows to add or remove where the two differ."""

import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLATFORM = "x86_64-unknown-linux-gnu"
# For each build: its flags, and its budget of crates.
BUILDS = {"Small": ("--no-default-features", 45), "Full": ("", 75)}
LICENCES = {"Apache-2.0", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "CDLA-Permissive-2.0", "ISC", "MIT", "MIT-0"}
LICENCES |= {"Unicode-3.0", "Unlicense", "Zlib"}
ASYNC_RUNTIME = re.compile(r"tokio|async-(std|executor|io)|smol|futures|glommio|monoio|compio|actix-rt")

# By their heading in effects.md: the calls of std and our crates that have the effect, and our own wrappers.
EFFECTS = {
    "Processes": r"Command::new|\.spawn\(\)|Group::spawn|libc::(fork|exec|system|posix_spawn)"
    r"|(os|super)::(capture|spawn|shell)|sandbox(::|\.)spawn",
    "Sockets": r"(Tcp|Udp|Unix)\w+::(bind|connect|pair)|Server::(http|from_listener)|Listener::start"
    r"|to_socket_addrs|libc::socket|Agent::|new_agent|ureq::(get|post|put|delete|run|agent)"
    r"|http::(send|config)",
    "File writes": r"fs::(write|rename|remove|copy|create|set_permissions|hard_link|symlink)"
    r"|File::(create|options)|(OpenOptions|DirBuilder)::new|Editor::lock|edit::(replace|lock_file)"
    r"|files::(private|make_\w+|terminal)\(|TemporaryFolder::new",
    "Unsafe code": r"\bunsafe\b",
}

Row = tuple[str, ...]


def cargo(arguments: str) -> str:
    command = ["cargo", *arguments.split()]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def table(page: str, heading: str) -> list[Row]:
    """The rows of the table under a heading of a page in audit/."""
    section = (ROOT / "audit" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    return [tuple(cell.strip() for cell in line.strip("|").split("|")) for line in lines]


def drift(page: str, heading: str, found: list[Row]) -> Iterator[str]:
    """Compares all columns but the last, which says why and is written by a person."""
    rows = table(page, heading)
    reasons = {row[0]: row[-1] for row in rows}
    place = f'audit/{page}, under "{heading}"'
    for row in rows:
        if row[:-1] not in found:
            yield f"{place}, remove:\n| {' | '.join(row)} |"
        elif row[-1] in ("", "WHY"):
            yield f"{place}: say why for {row[0]}"
    for row in found:
        if row not in [listed[:-1] for listed in rows]:
            yield f"{place}, add:\n| {' | '.join(row)} | {reasons.get(row[0], 'WHY')} |"


def shipped(path: Path, has_http: bool) -> Iterator[tuple[Path, str]]:
    """A module and those below it, without comments and without what only tests compile."""
    for_tests = r"^#\[cfg\((?:test|any\(test, fuzzing\))\)\]\n(?:.*;|.*\{\n(?s:.*?)^\})\n"
    code = re.sub(rf"{for_tests}|^ *//.*\n", "", path.read_text(), flags=re.MULTILINE)
    if not has_http:
        code = re.sub(r'^#\[cfg\(feature = "http"\)\]\n.*;\n', "", code, flags=re.MULTILINE)
    yield path, code
    folder = path.parent if path.stem in ("lib", "mod") else path.with_suffix("")
    for name in re.findall(r"^(?:pub\S* )?mod (\w+);", code, flags=re.MULTILINE):
        file = folder / f"{name}.rs"
        yield from shipped(file if file.exists() else folder / name / "mod.rs", has_http)


def own_code(has_http: bool) -> list[tuple[Path, str]]:
    return sorted([*shipped(ROOT / "src/lib.rs", has_http), *shipped(ROOT / "src/main.rs", has_http)])


def check_effects() -> Iterator[str]:
    sources = own_code(has_http=True)
    for heading, calls in EFFECTS.items():
        found: list[Row] = []
        for path, code in sources:
            before = (re.findall(r"\bfn (\w+)", code[: call.start()]) for call in re.finditer(calls, code))
            functions = dict.fromkeys(f"`{names[-1] if names else 'use'}`" for names in before)
            if functions:
                found.append((f"`{path.relative_to(ROOT)}`", ", ".join(functions)))
        yield from drift("effects.md", heading, found)

    if tomllib.loads((ROOT / "Cargo.toml").read_text())["lints"]["rust"].get("unsafe_code") != "deny":
        yield "Cargo.toml must deny unsafe_code"
    for path, code in sources:
        if re.search(r"(allow|expect|warn)\([^)]*unsafe_code", code) and ROOT / "src/os" not in path.parents:
            yield f"{path.relative_to(ROOT)} allows unsafe code outside src/os/"


def describe(name: str, version: str, licence: str, folder: Path, has_build_script: bool) -> Row:
    def files(*patterns: str) -> list[Path]:
        paths = [path for pattern in patterns for path in folder.rglob(pattern)]
        return [
            path
            for path in paths
            if path.relative_to(folder).parts[0] not in ("tests", "benches", "examples")
        ]

    lines = [line for path in files("*.rs") for line in path.read_text().splitlines()]
    unsafe = sum(bool(re.search(r"\bunsafe\b", line.split("//")[0])) for line in lines)
    traits = [("build script", has_build_script), ("C", bool(files("*.c", "*.cc", "*.cpp", "*.S")))]
    has = ", ".join(trait for trait, is_so in traits if is_so)
    return (name, version, licence, f"{len(lines):,}", f"{unsafe:,}" if unsafe else "", has)


def compiled(flags: str) -> set[tuple[str, str]]:
    tree = cargo(f"tree --locked --edges normal,build --target {PLATFORM} --prefix none {flags}")
    return {(name, version[1:]) for name, version, *_ in map(str.split, tree.splitlines())}


def check_builds(rows: list[Row]) -> Iterator[str]:
    totals: list[Row] = []
    for build, (flags, budget) in BUILDS.items():
        crates = compiled(flags)
        if len(crates) > budget:
            yield f"the {build.lower()} build has {len(crates)} crates, and its budget is {budget}"
        lines = sum(int(row[3].replace(",", "")) for row in rows if row[:2] in crates)
        own = sum(code.count("\n") for _, code in own_code(has_http=not flags))
        totals.append((build, str(len(crates)), f"{round(lines, -3):,}", f"{round(own, -3):,}"))
    yield from drift("dependencies.md", "Builds", totals)
    # Rust's build scripts compile C through these.
    for name in {"cc", "cmake"} & {name for name, _ in compiled(BUILDS["Small"][0])}:
        yield f"the small build must not need {name}"


def check_dependencies() -> Iterator[str]:
    crates, small = compiled(BUILDS["Full"][0]), compiled(BUILDS["Small"][0])
    found: list[Row] = []
    for package in json.loads(cargo(f"metadata --locked --format-version 1 --filter-platform {PLATFORM}"))[
        "packages"
    ]:
        name, version, licence = package["name"], package["version"], package["license"] or "none"
        if (name, version) not in crates or package["source"] is None:
            continue
        if unknown := set(re.findall(r"[\w.+-]+", licence)) - LICENCES - {"AND", "OR"}:
            yield f"{name} has a licence that is not on our list: {', '.join(sorted(unknown))}"
        has_build_script = any("custom-build" in target["kind"] for target in package["targets"])
        row = describe(name, version, licence, Path(package["manifest_path"]).parent, has_build_script)
        found.append((*row, "yes" if (name, version) in small else ""))
    yield from check_builds(found)
    yield from drift("dependencies.md", "Crates", found)

    for package in tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]:
        if ASYNC_RUNTIME.match(package["name"]) or "fuzz" in package["name"]:
            yield f"Cargo.lock must not hold {package['name']}"


def check_promises() -> Iterator[str]:
    def listed(flags: str) -> set[str]:
        return set(re.findall(r"(\w+): test$", cargo(f"test --tests -- --list {flags}"), flags=re.MULTILINE))

    running = listed("") - listed("--ignored")
    page = (ROOT / "audit/promises.md").read_text()
    for heading in re.findall(r"^## (.*)", page, flags=re.MULTILINE):
        for promise, proof in table("promises.md", heading):
            tests = re.findall(r"`([^`]+)`", proof)
            if not tests:
                yield f"audit/promises.md names no test for: {promise}"
            yield from (
                f"audit/promises.md names {test}, which does not run" for test in tests if test not in running
            )


def check_paths() -> Iterator[str]:
    for page in sorted((ROOT / "audit").glob("*.md")):
        text = page.read_text()
        paths = [ROOT / path for path in re.findall(r"`((?:src|tests|\.ci)/[\w./-]*)`", text)]
        paths += [page.parent / link for link in re.findall(r"\]\(([\w./-]+)[)#]", text)]
        yield from (f"audit/{page.name} names {path}, which is gone" for path in paths if not path.exists())


if __name__ == "__main__":
    faults = [*check_effects(), *check_dependencies(), *check_promises(), *check_paths()]
    print("\n".join(faults) or "audit/ agrees with the tree")
    sys.exit(bool(faults))
