# shellcheck shell=bash
# Shared by the scripts that install things.

TOOLS_DIR=${TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/flarestack}
RAFT_PREFIX=${RAFT_PREFIX:-$TOOLS_DIR/raft}

die() {
    printf '%s\n' "$@" >&2
    exit 1
}

apt_install() {
    local as_root=()
    echo "Installing Debian packages: $*"
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "That takes root, and sudo is not here. As root, run:" \
                "  apt-get update && apt-get install $*"
        as_root=(sudo)
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq
        -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
    # One unreachable third-party source should not stop us; a missing package still does.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# The address that this machine gets Debian from.
debian_mirror() {
    # shellcheck disable=SC2016 # apt expands these.
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk '$1 ~ /^(bookworm|stable|oldstable)$/ && !found { print $2; found = 1 }'
}

# unpack_from SUITE FOLDER APT_ARGUMENT...: unpacks what apt-get downloads from another suite of
# Debian below FOLDER. apt checks the signatures as usual, but keeps its lists in FOLDER.
unpack_from() {
    local suite=$1 folder=$2 state=$2/apt mirror package
    shift 2
    mirror=${DEBIAN_MIRROR:-$(debian_mirror)}
    [[ $mirror ]] || die "apt has no source for bookworm; set DEBIAN_MIRROR to a mirror's address."
    mkdir -p "$state/lists/partial" "$state/partial" "$state/empty"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
        >"$state/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::sourcelist=$state/sources.list"
        -o "Dir::Etc::sourceparts=$state/empty" -o "Dir::State::lists=$state/lists"
        -o Dir::State::status=/dev/null -o "Dir::Cache=$state" -o "Dir::Cache::archives=$state"
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3)
    "${apt[@]}" update
    (cd "$state" && "${apt[@]}" "$@")
    for package in "$state"/*.deb; do
        dpkg -x "$package" "$folder"
    done
    rm -rf "$state"
}

# unpack_backports FOLDER PACKAGE...
unpack_backports() {
    unpack_from bookworm-backports "$1" download "${@:2}"
}
