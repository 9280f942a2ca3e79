# Shared by the scripts beside it: installs missing system packages and keeps .venv up to date.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
PATH=$VENV/bin:$PATH:/usr/sbin:/sbin

# shellcheck disable=SC2034
{
  LOCAL_PACKAGES=(bubblewrap libseccomp2 fonts-wqy-microhei fonts-symbola)
  IMAGE_PACKAGES=(mmdebstrap debian-archive-keyring erofs-utils gcc make flex bison bc xz-utils
    libc6-dev libelf-dev)
  NUC_PACKAGES=(qemu-system-x86 e2fsprogs openssh-client apt-utils uidmap)
}

say() { printf '%s\n' "$*" >&2; }

can_be_root() { ((EUID == 0)) || { command -v sudo >/dev/null && { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; }; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Installs the named Debian packages that are missing. If it cannot, it prints the command and
# exits.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu. Make sure that you have the equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  local install="apt-get install -y --no-install-recommends ${missing[*]}"
  if can_be_root; then
    say "Installing ${missing[*]}"
    # One unreachable repository fails the update, and need not fail the installation.
    as_root sh -c "apt-get update -qq; DEBIAN_FRONTEND=noninteractive $install -qq" >/dev/null && return
  fi
  say "Some system packages are missing. As root, run:"
  say "  apt-get update && $install"
  exit 1
}

# Prints the Debian package that would give us a Python with venv, unless we have one.
python_package() {
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || echo python3-venv
}

# Unlike pip, this uses every core, and skips the packages' own tests.
byte_compile() { "$VENV/bin/python" -W ignore -m compileall -qq -j 0 -x /tests/ "$VENV/lib" || true; }

# Makes .venv hold this checkout and the named lock files of requirements/.
need_python() {
  if ! "$VENV/bin/python" -c '' 2>/dev/null || [[ $(cat "$VENV/.checkout" 2>/dev/null) != "$ROOT" ]]; then
    rm -rf "$VENV"
    python3 -m venv "$VENV"
    echo "$ROOT" >"$VENV/.checkout"
  fi
  local name pip=("$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps)
  for name in run build "$@"; do
    if ! cmp -s "$ROOT/requirements/$name.txt" "$VENV/.$name.txt"; then
      say "Installing the Python packages of requirements/$name.txt"
      "${pip[@]}" --no-compile --require-hashes -r "$ROOT/requirements/$name.txt" >&2 || return
      # The data packages take longest, and are not needed at once.
      if [[ $name == data ]]; then (byte_compile >/dev/null 2>&1 &); else byte_compile; fi
      cp "$ROOT/requirements/$name.txt" "$VENV/.$name.txt"
    fi
  done
  if ! cmp -s "$ROOT/pyproject.toml" "$VENV/.pyproject.toml"; then
    "${pip[@]}" --no-build-isolation --editable "$ROOT" >&2
    cp "$ROOT/pyproject.toml" "$VENV/.pyproject.toml"
  fi
}

# Makes .venv/node hold the npm packages that check the console.
need_node() {
  local lock=$ROOT/requirements/node/package-lock.json
  cmp -s "$lock" "$VENV/node/.installed" && return
  command -v npm >/dev/null || need_packages npm
  say "Installing the npm packages of requirements/node"
  mkdir -p "$VENV/node"
  cp "$ROOT"/requirements/node/package*.json "$VENV/node"
  (cd "$VENV/node" && npm ci --silent --ignore-scripts --no-audit --no-fund) >&2 || return
  cp "$lock" "$VENV/node/.installed"
}
