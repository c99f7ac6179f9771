# What the other scripts share: the packages that Kiln needs, and how they are installed.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# GCC 16 and CMake 4.4 are newer than most releases' packages, so those two are not installed.
build_packages=(
    build-essential ninja-build pkg-config
    libpthreadpool-dev librandom123-dev
    libjpeg-dev libpng-dev libexif-dev
    libjansson-dev libyaml-dev libxxhash-dev libutf8proc-dev zlib1g-dev
    libprotobuf-c-dev protobuf-c-compiler libonnx-dev
    libcairo2-dev fonts-dejavu-core
    libavformat-dev libswscale-dev # optional: for video and the rarer image formats
)
test_packages=(
    "${build_packages[@]}" libcmocka-dev xz-utils python3 python3-venv dataset-fashion-mnist
    ffmpeg libopenmpi-dev openmpi-bin
    python3-dev file groff-base
)
lint_packages=("${test_packages[@]}" git clang-format-22 clang-tidy-22 shellcheck)

say() {
    printf '%s\n' "$@" >&2
}

install_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        say "This is not Debian or Ubuntu, so nothing is installed for you." \
            "Kiln needs your system's equivalents of:" "  $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            say "Packages are missing, and there is no sudo. As root, run:" \
                "  apt-get install ${missing[*]}"
            return 1
        fi
        as_root=(sudo)
    fi
    say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# Only tests and linters use Python.
install_python_tools() {
    local wanted=$root/scripts/requirements.txt installed=$venv/requirements.txt
    cmp --silent "$wanted" "$installed" && return
    say "Installing the Python packages of scripts/requirements.txt into $venv"
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted"
    cp "$wanted" "$installed"
}

# build_preset PRESET [CMAKE_OPTION...]
build_preset() (
    cd "$root" || exit
    cmake --preset "$@" >&2
    cmake --build --preset "$1" >&2
)
