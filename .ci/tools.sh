# Functions that the scripts beside this file share. They source it from the repository's root.

# Environments are kept here between runs.
cache=${TRAINNET_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trainnet-ci}
unset PYTHONDONTWRITEBYTECODE PYTHONPATH

skip() {
  echo "== Skipped $0: $1"
  exit 0
}

# Installs Debian packages, unless the file that they bring is there. Skips the script if it cannot.
require_debian() {
  local file=$1
  shift
  [[ -e $file ]] && return
  [[ $EUID == 0 ]] && command -v apt-get >/dev/null || skip "it needs Debian's $*"
  local install=(env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends)
  { apt-get update -qq && "${install[@]}" "$@"; } >/dev/null || skip "cannot install $*"
}

# Makes a conda-forge environment for another platform: FOLDER PLATFORM PACKAGE...
require_conda() {
  local folder=$1 platform=$2
  shift 2
  [[ -e $folder/.complete ]] && return
  command -v micromamba >/dev/null || skip "it needs micromamba"
  rm -rf "$folder"
  micromamba create -y -q -p "$folder" --platform "$platform" -c conda-forge "$@" ||
    skip "cannot install a Python for $platform"
  touch "$folder/.complete"
}

# Installs the checkout's tracked files with uv: EXTRAS UV_OPTION...
# Unlike pip, uv can choose the packages for another platform.
install_trainnet() {
  local extras=$1 source
  shift
  [[ -x $cache/uv/bin/uv ]] || python3 -m pip install -q --target "$cache/uv" uv
  source=$(mktemp -d)
  git ls-files -z | tar --null -T - -c | tar -x -C "$source"
  "$cache/uv/bin/uv" pip install -q --system-certs --only-binary :all: --no-binary trainnet \
    --reinstall-package trainnet "$@" "trainnet[$extras] @ $source"
  rm -rf "$source"
}
