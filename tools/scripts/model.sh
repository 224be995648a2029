# shellcheck shell=bash
# Picks a model for tools/run when the user has not.

# Whether a pipeline file has a `model` key with a value. NUL bytes are dropped so that UTF-16 reads as text.
file_names_model() {
    # The program explains an unreadable file, and a pipe can be read only once.
    [[ -f $1 && -r $1 ]] || return 0
    tr -d '\0\r' <"$1" | LC_ALL=C sed -E 's/(^|[[:space:]])#.*//' |
        LC_ALL=C grep -iE "(^|[^[:alnum:]_./-])model[\"']?[[:space:]]*:[[:space:]]*[^[:space:]]" >/dev/null
}

# Whether `sprig run` with these arguments needs a model that they do not give.
needs_model() {
    [[ -z ${SPRIG_MODEL:-} ]] || return 1
    while (($#)); do
        local option=$1 value=${2:-}
        shift
        case $option in
        -h | --help | --version) return 1 ;;
        --) return $(($# > 0)) ;;
        --raw | --think | --no-think | --ignore-eos | --json | --verbose | -v) continue ;;
        -*=*) value=${option#*=} option=${option%%=*} ;;
        -?*) shift || return 1 ;;
        *) return 1 ;;
        esac
        case $option in
        -c | --config) ! file_names_model "$value" || return 1 ;;
        --set) [[ ${value,,} != model=?* ]] || return 1 ;;
        esac
    done
}

# pull PROGRAM NAME FALLBACK: prints the model's local path, or says in one line why FALLBACK comes next.
pull() {
    local status=0 reason=''
    if [[ -t 2 ]]; then
        # The progress bar needs the terminal itself, so the program gives the reason.
        "$1" pull "$2" </dev/null || status=$?
    else
        { reason=$("$1" pull "$2" </dev/null 2>&1 >&3 | hold_last_message) || status=$?; } 3>&1
    fi
    if ((status == 1)); then
        say "$2 is not available${reason:+ (${reason#sprig: })}, so using $3"
    elif [[ $reason ]]; then
        printf '%s\n' "$reason" >&2
    fi
    return "$status"
}

# Passes lines on to standard error, but prints the last one to standard output if it is a message.
hold_last_message() {
    local line held=''
    while IFS= read -r line || [[ $line ]]; do
        [[ -z $held ]] || printf '%s\n' "$held" >&2
        held=''
        if [[ $line == 'sprig: '* ]]; then held=$line; else printf '%s\n' "$line" >&2; fi
    done
    printf '%s' "$held"
}

# default_model PROGRAM TINY_MODEL: prints the path of the best model to be had. An interrupted download ends it.
default_model() {
    pull "$1" bonsai2-2b smollm2-135m && return
    (($? == 1)) || return 1
    pull "$1" smollm2-135m "the tiny test model, which knows only a few replies" && return
    (($? == 1)) || return 1
    printf '%s\n' "$2"
}
