# complete.zsh LINE: prints what the installed completion offers at the end of LINE.
# Completion needs a terminal, so a second zsh gets one, and reports each word that is added.
if [[ ! -o interactive ]]; then
    zmodload zsh/zpty
    zpty typist zsh -fi
    zpty -w typist "source $0"
    zpty -r typist screen '*<ready>*'
    zpty -w -n typist "$1"$'\t'
    zpty -r typist screen '*<done>*'
    print -r -- $screen | grep -oP '<offer \K[^>]+'
    exit
fi

autoload -U compinit
compinit -u -d /tmp/zcompdump
compadd() {
    local -a offers
    if [[ ${@[1,(i)(-|--)]} != *-[ODA]\ * ]]; then
        builtin compadd -O offers "$@"
        print -l -- '<offer '$^offers'>'
    fi
    builtin compadd "$@"
}
finish() print '<done>'
comppostfuncs=(finish)
print '<ready>'
