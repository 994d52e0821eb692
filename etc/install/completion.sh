# shellcheck shell=bash
# Completion for colld's programs. Verbs, operands and options come from each one's --help.

_colld_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$2" -- "$1")
}

_colld_complete() {
    local program=$1 word=$2 previous=$3 help verbs='' verb='' each

    COMPREPLY=()
    help=$("$program" --help 2>/dev/null)
    verbs=$(sed -n '/^Verbs:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    for each in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $verb && $each ]] && grep -qxF -- "$each" <<<"$verbs"; then
            verb=$each
            help=$("$program" "$verb" --help 2>/dev/null)
        fi
    done

    if [[ $word == -* ]]; then
        _colld_offer "$word" "$(grep -oE '^ +(-[a-zA-Z], )?--[a-z-]+(, --[a-z-]+)*' <<<"$help" |
            grep -oE -- '--[a-z-]+')"
    elif [[ $previous == --* && $help =~ "$previous "[A-Z] ]]; then
        return # an option's value
    elif [[ -z $verb ]]; then
        _colld_offer "$word" "$verbs"
    elif [[ $previous == "$verb" && $help =~ \]\ ([a-z]+(\|[a-z]+)+) ]]; then
        _colld_offer "$word" "${BASH_REMATCH[1]//|/ }"
    fi
}

complete -o default -F _colld_complete colld collctl collrun collbench coll-offload
