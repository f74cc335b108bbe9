# Sourced from the repository root. Installs the pinned clients, servers and checkers, and puts
# them on PATH. A copy of each lock file records what is installed, so a second run starts at once.

installed=$PWD/target/interop
mkdir -p "$installed"
export PATH=$PWD/tests/interop/node_modules/.bin:$installed/venv/bin:$installed/node/bin:$PATH

if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "The MCP conformance suite needs Node.js 22 or later. Install it, or install micromamba" \
      "and this script will fetch it from conda-forge." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$installed/node" --channel conda-forge nodejs=22
  hash -r
fi

install_packages() {
  cmp -s "$1/package-lock.json" "$1/node_modules/.installed" ||
    (cd "$1" && npm ci --no-audit --no-fund && cp package-lock.json node_modules/.installed) || exit
}
install_packages tests/interop

# A venv holds its own path, so one that was copied from another checkout is made again.
wanted=$(echo "$installed" && cat tests/interop/requirements.txt)
if [[ $wanted != "$(cat "$installed/venv/.installed" 2>/dev/null)" ]]; then
  rm -rf "$installed/venv"
  python3 -m venv "$installed/venv"
  "$installed/venv/bin/pip" install --quiet --disable-pip-version-check -r tests/interop/requirements.txt
  echo "$wanted" >"$installed/venv/.installed"
  hash -r
fi
