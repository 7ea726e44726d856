# awk -f frame.awk FRAME PAGE: a man page's scdoc source, from its frame and a Markdown page.
# The page goes where the frame has "; page", "; page before HEADING" or "; page under HEADING".
# A table becomes a list, since prose in columns does not fit a terminal.

BEGIN {
    manual["cli.md"] = "*gantry*(1)"
    manual["daemon.md"] = "*gantryd*(8)"
    manual["daemon.md#limits"] = manual["daemon.md#quotas"] = "*gantry.conf*(5)"
    manual["protocol.md"] = "*gantry-protocol*(7)"
}

function cited(target) {
    if (!(target in manual))
        sub(/#.*/, "", target)
    return target == "" ? "" : " (" (target in manual ? manual[target] : "_" target "_") ")"
}

function escaped(text) {
    gsub(/[\\*_]/, "\\\\&", text)
    return text
}

# Code is bold, emphasis is underlined, and a link is its text and the name of its page.
function prose(text,    out, mark, token, parts) {
    while (match(text, /`[^`]+`|\*[^* ][^*]*\*|\[[^][]+\]\([^)]+\)/)) {
        out = out escaped(substr(text, 1, RSTART - 1))
        token = substr(text, RSTART + 1, RLENGTH - 2)
        mark = substr(text, RSTART, 1)
        text = substr(text, RSTART + RLENGTH)
        if (mark == "`")
            out = out "*" escaped(token) "*"
        else if (mark == "*")
            out = out "_" escaped(token) "_"
        else if (split(token, parts, /\]\(/))
            out = out prose(parts[1]) cited(parts[2])
    }
    return out escaped(text)
}

# These characters begin scdoc's tables, comments, headings and lists.
function line(text) {
    return (text ~ /^[][|;#.]/ ? "\\" : "") text
}

function row(    cells, count, i, label, body) {
    count = split($0, cells, / *\| */) - 1
    if (!in_table++)
        split($0, labels, / *\| */)
    if (in_table <= 2)
        return
    for (i = 3; i <= count; i++) {
        label = count > 3 && labels[i] != "meaning" ? labels[i] ": " : ""
        if (cells[i] != "")
            body = body (body == "" ? "\t" : "++\n") line(label prose(cells[i]))
    }
    print line(prose(cells[2])) "\n" body "\n"
}

NR == FNR {
    if (sub(/^; page ?/, "")) {
        placed = 1
        part = $1
        boundary = "## " substr($0, length(part) + 2)
        shown = part != "under"
    } else if (placed) {
        rest = rest "\n" $0
    } else {
        print
    }
    next
}

part == "under" && /^## / { shown = $0 == boundary }
$0 == boundary { found = 1; shown = part == "under"; next }
!shown || FNR == 1 { next }

/^```/ { in_code = !in_code; print "\t```"; next }
in_code { gsub(/\\/, "&&"); print "\t" $0; next }
/^\|/ { row(); next }
{ in_table = 0 }
/^##/ {
    gsub(/`/, "")
    marks = $1 == "##" || part == "under" ? "# " : "## "
    sub(/^#+ /, "")
    print marks (marks == "# " && !/^\[/ ? toupper($0) : $0)
    next
}
{ print line(prose($0)) }

END {
    if (part && !found) {
        print FILENAME " has no heading " boundary > "/dev/stderr"
        exit 1
    }
    print rest
}
