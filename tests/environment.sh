# Sourced from the repository's root by tests/run, benches/run and .ci/run.
# Everything that they install or build goes into one cache folder, outside the checkout.

export CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/alula"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$CACHE/target}"
export PATH="$CACHE/venv/bin:$PATH:$CACHE/conda/bin:$CACHE/npm/node_modules/.bin"
export PYTHONPATH="$PWD/tests" PYTHONDONTWRITEBYTECODE=1

lacks() {
    echo "error: $1 is missing; install it (on Debian or Ubuntu: $2)" >&2
    exit 1
}

# Takes a requirements file.
install_python_packages() {
    command -v cargo >/dev/null || lacks Rust "see https://rustup.rs"
    command -v cc >/dev/null || lacks "a C compiler" "apt-get install build-essential"
    python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        lacks "Python 3.11 or later with venv" "apt-get install python3-venv"
    [ -x "$CACHE/venv/bin/pip" ] || python3 -m venv "$CACHE/venv"
    "$CACHE/venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    hash -r
}
