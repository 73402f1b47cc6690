#!/usr/bin/env bash
# Tries the ways to get Tollbar as a user would, outside the checkout: this machine's archive and the image in dist/,
# the wheel, and `npm install` and `go install` of HEAD. It publishes nothing, and tags only a temporary clone.
#
# Usage: release-check.sh [archive|image|wheel|npm|go]...
# It needs the tools that `make tools` installs.
# Set SCRATCH_POSTGRES to the URL of an empty database to try a state there too.
set -euo pipefail
ways=("$@")
((${#ways[@]})) || ways=(archive image wheel npm go)
checkout=$(cd "$(dirname "$0")/.." && pwd)
server=$checkout/.tools/node_modules/.bin/mcp-server-filesystem
module=$(cd "$checkout" && go list -m)
modules=$(go env GOMODCACHE)
tag=v0.0.1-check.$$
work=$(mktemp -d)
export XDG_STATE_HOME=$work/state
unset "${!TOLLBAR_@}"

clean_up() {
  # The tag is made up, so it must not stay in the module cache. A cache of our own would mean compiling every dependency again.
  chmod -R u+w "$modules/$module@$tag" 2>/dev/null || true
  rm -rf "$work" "${modules:?}/$module@$tag" "$modules/cache/download/$module/@v/"{list,"$tag".*}
  for note in "$modules"/cache/vcs/*.info; do
    if grep -qs "$module\$" "$note"; then rm -rf "${note%.info}" "$note" "${note%.info}.lock"; fi
  done
}
trap clean_up EXIT

fail() {
  echo "FAIL  $1" >&2
  exit 1
}

# expect WHAT TEXT COMMAND... passes if the command prints the text. A refusal exits with 1, so the exit code is not read.
expect() {
  local output
  output=$("${@:3}" 2>&1) || true
  [[ $output == *"$2"* ]] || fail "$1: $output"
  echo "ok    $1"
}

# quietly COMMAND... runs a command that must succeed, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$*: $output"
}

# check_no_paths FOLDER... passes if no file names a folder that a build on this machine uses.
check_no_paths() {
  local status=0
  grep -rlF -e "$checkout/" -e "$work/" -e "$modules/" -e "$(go env GOROOT)/src/" -e "$(npm config get cache)/" "$@" ||
    status=$?
  ((status == 1)) || fail "the files above hold a path of this machine, or cannot be read"
  echo "ok    it holds no path of this machine"
}

check_basics() {
  local tollbar=$1
  cd "$(mktemp -d "$work/run.XXXXXX")"
  expect "the demo runs" "309 with it" "$tollbar" demo

  cp -R "$checkout"/examples/files/* .
  "$tollbar" mcp -- "$server" inbox <session.jsonl >answers.jsonl 2>log || fail "tollbar mcp: $(cat log)"
  expect "a read reaches the MCP server" "$(cat inbox/note.txt)" cat answers.jsonl
  expect "a write is refused" '"rule":"text-only"' cat answers.jsonl
  [[ $(ls inbox) == note.txt ]] || fail "a refused call reached the server"
  expect "the ledger in SQLite verifies" Verified "$tollbar" ledger verify
}

check_without_cgo() {
  local tollbar=$1
  expect "it has no cgo" CGO_ENABLED=0 go version -m "$tollbar"
  expect "sql() works" " 0 failed" "$tollbar" test "$checkout/examples/sql"
  echo 1234 >pin
  expect "a PKCS#11 key is refused with the reason" "built without cgo" \
    "$tollbar" keys add --agent support --uri "pkcs11:token=gate;object=support?module-path=$work/none.so&pin-source=$PWD/pin"

  if command -v runsc >/dev/null; then
    echo 'print(6 * 7 * 1000)' >script.py
    expect "the sandbox runs a script" 42000 "$tollbar" sandbox script.py
  else
    echo "skip  the sandbox: there is no runsc"
  fi

  if [[ -n ${SCRATCH_POSTGRES:-} ]]; then
    local flags=(--state "$SCRATCH_POSTGRES" --key-dir "$work/keys" --policy "$checkout/examples/refunds/tollbar.yaml")
    expect "a limit holds in PostgreSQL" '"rule":"item-price"' \
      "$tollbar" check "${flags[@]}" --user cust_402 --grant refund <"$checkout/examples/refunds/events.jsonl"
    expect "the ledger in PostgreSQL verifies" Verified "$tollbar" ledger verify "${flags[@]}"
  else
    echo "skip  PostgreSQL: SCRATCH_POSTGRES is not set"
  fi
}

try_archive() {
  local suffix archive version
  cd "$checkout/dist" 2>/dev/null || fail "there is no dist/; run make release first"
  shasum -a 256 --check --quiet checksums.txt
  suffix=_$(go env GOOS)_$(go env GOARCH).tar.gz
  archive=$(echo tollbar_*"$suffix")
  version=${archive%"$suffix"}
  version=v${version#tollbar_}
  mkdir "$work/archive"
  tar -xzf "$archive" -C "$work/archive" tollbar LICENSE README.md
  # These folders have the programs of the other archives, and of the image.
  check_no_paths "$work/archive" tollbar_*/
  expect "it is $version" "tollbar $version" "$work/archive/tollbar" version
  check_basics "$work/archive/tollbar"
  check_without_cgo "$work/archive/tollbar"
}

try_image() {
  if [[ $(go env GOOS) == linux ]]; then
    TEST_NO_SKIPS=1 go test -C "$checkout/deploy" -count=1 -run TestTheImage . -image "$checkout/dist/image"
  else
    echo "skip  the image: it runs only on Linux"
  fi
}

# python_sample LANGUAGE prints the first block of that language in the Python guide.
python_sample() {
  awk -v start="\`\`\`$1" 'found && /^```/ { exit } found; $0 == start { found = 1 }' "$checkout/docs/python.md"
}

# The wheel and the npm package are built without GOFLAGS, so that each must ask for -trimpath itself.
try_wheel() {
  quietly env -u GOFLAGS "$checkout/.tools/venv/bin/python" -m build --no-isolation -o . "$checkout/clients/python"
  python3 -m zipfile --extract tollbar-*.whl unpacked
  tar -xzf tollbar-*.tar.gz -C unpacked
  check_no_paths unpacked

  python3 -m venv venv
  quietly venv/bin/pip install --no-index tollbar-*.whl
  python_sample yaml >tollbar.yaml
  python_sample python >sample.py
  expect "the guide's sample runs with nothing on PATH" "cust_402 paid 19.90" env PATH= venv/bin/python sample.py
  check_basics "$PWD/venv/bin/tollbar"
}

try_npm() {
  echo '{"type": "module"}' >package.json
  quietly env -u GOFLAGS npm install --prefer-offline --no-audit --no-fund "git+file://$work/origin.git#$tag"
  check_no_paths node_modules/tollbar
  quietly node "$checkout/clients/typescript/test/check-installed.ts" "$PWD"
  echo "ok    the guide's sample runs with nothing on PATH"
  check_basics "$PWD/node_modules/.bin/tollbar"
}

try_go() {
  git config --file gitconfig "url.file://$work/origin.git.insteadOf" "https://$module"
  GIT_CONFIG_GLOBAL=$PWD/gitconfig GOPRIVATE=${module%/*} GOBIN=$PWD go install "$module/cmd/tollbar@$tag"
  expect "it is $tag" "tollbar $tag" ./tollbar version
  check_basics "$PWD/tollbar"
}

git clone --quiet --bare "$checkout" "$work/origin.git"
git -C "$work/origin.git" tag "$tag"
for way in "${ways[@]}"; do
  echo "$way"
  cd "$(mktemp -d "$work/$way.XXXXXX")"
  "try_$way"
done
