# shellcheck shell=bash
# What tools/run and tools/test share. Nothing here reads standard input or writes to standard output,
# which belong to the prompt and the reply.

root=$(dirname "$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")")
build=$root/build

say() {
    printf 'tools/%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" >&2
    return 1
}

is_installed() {
    # pkg-config, for one, is on some releases only provided by another package.
    dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -x installed >/dev/null ||
        dpkg-query -W -f '${db:Status-Status} ${Provides},\n' | grep -E "^installed( .*,)? $1[ ,]" >/dev/null
}

# install_packages LIST...: installs what is missing of tools/scripts/packages-LIST.txt.
install_packages() {
    local list package wanted=() missing=() as_root=()
    for list; do
        while read -r package _; do
            [[ -z $package || $package == \#* ]] || wanted+=("$package")
        done <"$root/tools/scripts/packages-$list.txt"
    done
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        [[ -x $build/bin/sprig ]] || say "this is not Debian or Ubuntu, so install your system's own: ${wanted[*]}"
        return 0
    fi
    for package in "${wanted[@]}"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "run this as root first: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    # One unreachable source fails the update, though the others may have all that is needed.
    quietly "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
        die "could not install the packages; as root, run: apt-get install ${missing[*]}"
}

# CMake refuses a cache that was made before the tree moved, so such a one does not count.
is_configured() {
    [[ -f $1/build.ninja || -f $1/Makefile ]] && grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$1/CMakeCache.txt"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
    local folder=$1 generator=() output
    shift
    if ! is_configured "$folder"; then
        rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"
        generator=(-G Ninja)
    fi
    if ! output=$(cmake -S "$root" -B "$folder" "${generator[@]}" "$@" 2>&1 </dev/null); then
        printf '%s\n' "$output" >&2
        die "could not configure $folder"
    fi
    sed -nE 's/^(-- )?(Leaving out .*)/\2/p' <<<"$output" >&2
}

# compile FOLDER
compile() {
    quietly cmake --build "$1" --parallel "$(nproc)" || die "the build in $1 failed"
}
