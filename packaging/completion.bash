# shellcheck shell=bash
# Completion for sprig and ninfer-serve. Commands and options come from the program's own help.

_sprig_words() {
    local program=$1 current=$2 previous=$3 command=${COMP_WORDS[1]} kind
    if [[ ${program##*/} == ninfer-serve ]]; then
        command=serve
        program=${program%ninfer-serve}sprig
    elif ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        "$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p'
        printf '%s\n' --help --version
        return
    fi
    case $previous in
    --backend | --drafter)
        kind=${previous#--}
        "$program" plugins | sed -nE "s/^$kind +([^ ]+).*/\\1/p"
        ;;
    *)
        if [[ $current == -* ]]; then
            "$program" help "$command" | sed -nE 's/^  (-., |    )(--[^ ]+).*/\2/p'
        elif [[ $previous != -* || $previous == --head ]] ||
            ! "$program" help "$command" | grep -E -- " $previous(, [^ ]+)? [^ ]" >/dev/null; then
            # Not the value of an option, so a model.
            "$program" pull --list | sed -nE 's/ +[0-9.]+ [kMG]B .*//p' | tr -s ' ' '\n'
            compgen -f -- "$current"
        fi
        ;;
    esac
}

_sprig() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        [[ -z $word || $word != "$2"* ]] || COMPREPLY+=("$word")
    done < <(_sprig_words "${1/#\~/$HOME}" "$2" "$3" 2>/dev/null)
}

complete -o default -o filenames -F _sprig sprig ninfer-serve
