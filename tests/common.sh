# What the test scripts share: installing the programs that they need, and building ours.

# Where micromamba installs, one folder a package.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/taograph

# Debian keeps these servers off PATH, at least for users other than root.
find_installed() {
    local folder
    for folder in /usr/sbin /usr/lib/postgresql/*/bin "$tools"/*/bin; do
        if [[ -d $folder && :$PATH: != *:$folder:* ]]; then PATH=$PATH:$folder; fi
    done
}

have() {
    find_installed
    command -v "$1" >/dev/null
}

# Needs root, or sudo with no password. Never removes a package to make room for another.
apt_install() {
    have apt-get || return 1
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
    if ((EUID != 0)); then
        sudo --non-interactive true 2>/dev/null || return 1
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update && "${apt[@]}" install --no-install-recommends --no-remove "$@"
}

conda_install() {
    have micromamba || return 1
    micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "$1" && find_installed
}

# need PROGRAM DEBIAN_PACKAGE CONDA_PACKAGE, with - where there is no such package.
need() {
    local program=$1 debian=$2 conda=$3
    have "$program" && return
    echo "Installing $program" >&2
    if [[ $debian != - ]] && apt_install "$debian" && have "$program"; then return; fi
    if [[ $conda != - ]] && conda_install "$conda" && have "$program"; then return; fi
    echo "$program is missing, and could not be installed. Put it on PATH, or run:" >&2
    if [[ $debian != - ]]; then echo "    sudo apt-get install $debian" >&2; fi
    if [[ $conda != - ]]; then echo "    micromamba create -p $tools/$conda -c conda-forge $conda" >&2; fi
    return 1
}

# Builds all that the tests use, and puts taograph and taograph-lab first on PATH.
build() {
    cargo build --locked --workspace --all-targets
    local metadata
    metadata=$(cargo metadata --no-deps --format-version 1)
    metadata=${metadata#*'"target_directory":"'}
    PATH=${metadata%%'"'*}/debug:$PATH
}
