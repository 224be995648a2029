#!/usr/bin/env bash
# man-page.sh PROGRAM OUTPUT: sprig.1.in, with each command's help in place of @COMMANDS@.
set -euo pipefail
program=$1

describe_commands() {
    local command
    for command in $("$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p'); do
        # shellcheck disable=SC2016
        "$program" help "$command" | sed -E '
            /^(Options:)?$/d
            s/\\/\\e/g; s/^[.'\'']/\\\&&/; s/`([^`]*)`/\\fB\1\\fR/g
            s/^Usage: (.*)/.SS "\1"/
            s/^  (-., )? *(--[^ ]+)( [^ ]+)? +/.TP\n\\fB\1\2\\fI\3\\fR\n/
            s/-/\\-/g'
    done
}

template=$(sed "s/@VERSION@/$("$program" --version)/" "$(dirname "$0")/sprig.1.in")
commands=$(describe_commands)
printf '%s\n' "${template%@COMMANDS@*}$commands${template#*@COMMANDS@}" >"$2"
