# Sourced by the other scripts: `build_venv REQUIREMENT` makes .venv hold the project.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

build_venv() {
    local stamp="$venv/installed-${1//[^a-z]/}"
    cmp -s "$root/pyproject.toml" "$stamp" && return
    echo "Installing into $venv" >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    (cd "$root" && "$venv/bin/pip" install --quiet --editable "$1" >&2)
    cp "$root/pyproject.toml" "$stamp"
}
