# shellcheck shell=bash
# Completion for sprig and ninfer-serve. Commands and options come from the program's own help.

# _sprig_plugins PROGRAM KINDS
_sprig_plugins() {
    "$1" plugins | sed -nE "s/^($2) +([^ ]+).*/\\2/p"
}

# _sprig_takes_value HELP WORD
_sprig_takes_value() {
    [[ $2 == -* ]] && grep -qE -- " $2(, [^ ]+)? [^ ]" <<<"$1"
}

# _sprig_operands HELP: how many come before the cursor. Bash makes words of the "=" and ":" within one.
_sprig_operands() {
    local i count=0
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == @(-*|=|:) || ${COMP_WORDS[i - 1]} == [=:] ]] ||
            _sprig_takes_value "$1" "${COMP_WORDS[i - 1]}" || count=$((count + 1))
    done
    echo "$count"
}

# Prints a name on each line, and succeeds if a file would do too.
_sprig_names() {
    local program=$1 current=$2 previous=$3 command=${COMP_WORDS[1]} help
    if [[ ${program##*/} == ninfer-serve ]]; then
        command=serve
        program=${program%ninfer-serve}sprig
    elif ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        "$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p'
        printf '%s\n' --help --version
        return 1
    fi
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    help=$("$program" help "$command")
    if [[ $previous == --backend || $previous == --drafter ]]; then
        _sprig_plugins "$program" "${previous#--}"
    elif [[ $current == -* ]]; then
        sed -nE 's/^  (-., |    )(--[^ ]+).*/\2/p' <<<"$help"
    elif [[ $previous == --head ]] || ! _sprig_takes_value "$help" "$previous"; then
        if [[ $command == compare && $previous != --head ]] && (($(_sprig_operands "$help") < 2)); then
            _sprig_plugins "$program" 'backend|drafter'
        else
            "$program" pull --list | sed -nE 's/ +[0-9.]+ [kMG]B .*//p' | tr -s ' ' '\n'
        fi
        return 0
    fi
    return 1
}

_sprig() {
    local names word takes_files=
    COMPREPLY=()
    names=$(_sprig_names "${1/#\~/$HOME}" "$2" "$3" 2>/dev/null) && takes_files=yes
    while IFS= read -r word; do
        [[ -z $word || $word != "$2"* ]] || COMPREPLY+=("$word")
    done <<<"$names"
    [[ $takes_files ]] || return 0
    while IFS= read -r word; do
        [[ $'\n'$names$'\n' != *$'\n'"$word"$'\n'* ]] || continue
        COMPREPLY+=("$word")
        # Only now, as it would put a slash after a name that a folder has too.
        compopt -o filenames 2>/dev/null
    done < <(compgen -f -- "$2")
    return 0
}

complete -o default -F _sprig sprig ninfer-serve
