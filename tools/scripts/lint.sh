# shellcheck shell=bash
# The linters, over every file that git tracks or would track. They run in the repository's root.

# project_files REGEX: matching paths, each ended by NUL.
project_files() {
    local file
    if [[ -e .git ]]; then
        git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard
    else
        find . \( -path './build*' -o -name '.*_cache' -o -name __pycache__ \) -prune -o -type f -printf '%P\0'
    fi | while IFS= read -r -d '' file; do
        if [[ $file =~ $1 && -f $file ]]; then printf '%s\0' "$file"; fi
    done
}

# scripts_for INTERPRETER: the files without an extension whose first line ends in it.
scripts_for() {
    local file
    project_files '(^|/)[^./]+$' | while IFS= read -r -d '' file; do
        if sed -n "1{/^#!.*$1\$/q0};q1" "$file" && [[ -s $file ]]; then printf '%s\0' "$file"; fi
    done
}

shell_files() {
    project_files '\.(ba)?sh$'
    scripts_for sh
}

python_files() {
    project_files '\.py$'
    scripts_for python3
}

# compiled_files BUILD: the C files in the compile database, since clang-tidy needs each one's flags.
compiled_files() {
    local file
    project_files '\.c$' | while IFS= read -r -d '' file; do
        if grep -qF "\"file\": \"$PWD/$file\"" "$1/compile_commands.json"; then printf '%s\0' "$file"; fi
    done
}

lint_format() {
    project_files '\.(c|h|cu|cuh)$' | sed -z '/^tests\/abi\/frozen\//d' |
        xargs -0 -r clang-format --dry-run --Werror
}

lint_shell() {
    shell_files | xargs -0 -r shellcheck --external-sources
}

# lint_python VENV
lint_python() {
    local status=0
    python_files | xargs -0 -r "$1/bin/ruff" check --quiet --no-cache || status=1
    python_files | xargs -0 -r "$1/bin/ruff" format --quiet --no-cache --diff || status=1
    python_files | sed -zE '/(^|\/)(test_[^/]*|conftest)\.py$/d; /^tests\//d' |
        xargs -0 -r "$1/bin/mypy" --disallow-untyped-defs --ignore-missing-imports --scripts-are-modules \
            --cache-dir "$1/mypy" || status=1
    return "$status"
}

# lint_tidy BUILD: it may run in the background, so it yields to other work and still hears Ctrl-C. Huge pages save a
# fifteenth of its time.
lint_tidy() {
    compiled_files "$1" | env --default-signal=INT GLIBC_TUNABLES=glibc.malloc.hugetlb=1 nice -n 19 \
        xargs -0 -r -n 1 -P "$(nproc)" clang-tidy --quiet -p "$1" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}
