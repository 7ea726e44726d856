# shellcheck shell=bash
# complete.bash LINE: prints what the installed completion offers at the end of LINE.
# shellcheck source=/dev/null
source /usr/share/bash-completion/bash_completion
__load_completion gantry

# As readline does, this makes words of their own of = and @.
COMP_LINE=$1 COMP_POINT=${#1}
spaced=${1//=/ = }
read -ra COMP_WORDS <<<"${spaced//@/ @ }"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_gantry 2>/dev/null
printf '%s\n' "${COMPREPLY[@]}"
