# Completion of memyard for bash. Commands, options and devices come from the program itself.
# shellcheck shell=bash

_memyard() {
    local program=$1 current=$2 previous=$3 words
    # Bash makes words of the = and : in --device=cuda:0, so take that argument from the line.
    local line=${COMP_LINE:0:COMP_POINT}
    if [[ $current == [=:] ]]; then
        current=
    fi

    if [[ $COMP_CWORD -eq 1 || $previous == help ]]; then
        words="$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p') --help --version"
    elif [[ $line =~ --device[\ =]+([a-z]*:)?[a-z0-9]*$ ]]; then
        words=$("$program" devices | sed -n "/: absent$/d; s/^${BASH_REMATCH[1]}\([^ ]*\): .*/\1/p")
    elif [[ $line =~ --strategy[\ =]+[a-z-]*$ ]]; then
        words="default greedy no-reuse bins"
    elif [[ $current == -* ]]; then
        words=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  ....\(--[a-z-]*\).*/\1/p')
    else
        return # Bash completes file names.
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _memyard memyard
