# Shared by the scripts here, which run from the repository's root.
: "${PYTHON:=python3}"

# need NAME:PACKAGE... installs the Debian or Ubuntu package of each program or file that is missing, and Python's venv.
need() {
    local missing=() pair sudo=()
    for pair in "$@"; do
        [[ -e ${pair%%:*} ]] || command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    "$PYTHON" -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    if ((${#missing[@]})); then
        echo "Installing ${missing[*]} with apt-get."
        ((EUID == 0)) || sudo=(sudo)
        # Two suites may come here at once, so they take turns by a lock on this file.
        flock scripts/_system.sh "${sudo[@]}" apt-get update -qq
        flock scripts/_system.sh "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    fi
    if ! "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "hostd needs Python 3.11 or later, and this is $("$PYTHON" -V); install one, and set PYTHON to it." >&2
        exit 1
    fi
}

need_micromamba() {
    command -v micromamba >/dev/null || { echo "Install micromamba first: it fetches $1 from conda-forge." >&2; exit 1; }
}

# install_into VENV PIP_ARGUMENTS... installs at the versions in the lock file.
install_into() {
    [[ -x $1/bin/pip ]] || "$PYTHON" -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --constraint requirements.lock "${@:2}"
}

# install_for_tests EXTRAS fills .venv. It does so once, since pip would take hostd away from a suite that is running.
install_for_tests() {
    local stamp
    stamp=.venv/installed-$(cat - pyproject.toml requirements.lock <<<"$PWD $1" | sha256sum | cut -c1-10)
    [[ -e $stamp ]] || { install_into .venv --editable ".[$1]" && touch "$stamp"; }
}
