# Turns one --help into the `format` man, bash, zsh or fish, or lists its `commands`.
# Each line becomes an item: a heading, a row (a term and its text), a paragraph or an example.

function add(item_kind, item_term, item_text) {
    count++
    kind[count] = item_kind
    term[count] = item_term
    text[count] = item_text
}

function trimmed(line) {
    sub(/^ +/, "", line)
    return line
}

NR == 1 { usage = substr($0, length("Usage: ") + 1); next }
/^$/ { open = 0; next }
/^[A-Z][^.]*:$/ { section = substr($0, 1, length($0) - 1); add("heading", section); open = 0; next }
section == "Examples" && /^  / { add("example", "", substr($0, 3)); next }
/^  [^ ]/ {
    line = trimmed($0)
    gap = index(line, "  ")
    add("row", gap ? substr(line, 1, gap - 1) : line, gap ? trimmed(substr(line, gap)) : "")
    is_command[count] = section == "Commands"
    open = 1
    next
}
open { text[count] = text[count] (text[count] == "" ? "" : " ") trimmed($0); next }
{ add("paragraph", "", $0); open = 1 }

function roff(words) {
    gsub(/\\/, "\\e", words)
    gsub(/-/, "\\-", words)
    gsub(/,/, ",\\:", words) # A long list may break after a comma.
    gsub(/\\: /, " ", words)
    gsub(/'/, "\\(aq", words)
    return "\\&" words
}

function first_sentence(words) {
    sub(/\.( .*)?$/, "", words)
    return words
}

function write_man(    i, page) {
    printf ".TH %s 1 %s \"Flarestack %s\" \"Flarestack manual\"\n", toupper(name), date, version
    print ".nh\n.ad l\n.SH NAME\n" name " \\- " roff(first_sentence(text[1]))
    print ".SH SYNOPSIS\n" roff(usage) "\n.SH DESCRIPTION"
    for (i = 1; i <= count; i++) {
        if (kind[i] == "heading")
            print ".SH " toupper(term[i])
        else if (kind[i] == "paragraph")
            print ".PP\n" roff(text[i])
        else if (kind[i] == "example")
            print ".nf\n" roff(text[i]) "\n.fi"
        else
            print ".TP\n\\fB" roff(term[i]) "\\fR\n" roff(text[i])
    }
    print ".SH SEE ALSO"
    for (i = 1; i <= count; i++) {
        page = name " " term[i]
        gsub(/ /, "-", page)
        if (is_command[i])
            print ".BR " roff(page) " (1),"
    }
    if (name != "flarestack")
        print ".BR flarestack (1),"
    print "and the pages in share/doc/flarestack."
}

# Sets flag, value (the name of what it takes) and choices, and says whether the item is a flag.
function read_flag(i,    gap) {
    if (kind[i] != "row" || term[i] !~ /^--/)
        return 0
    gap = index(term[i] " ", " ")
    flag = substr(term[i], 1, gap - 1)
    value = substr(term[i], gap + 1)
    choices = value ~ /^[a-z0-9.-]+(\|[a-z0-9.-]+)+$/ ? value : ""
    gsub(/\|/, " ", choices)
    about = first_sentence(text[i])
    gsub(/[][\\':]/, "", about)
    return 1
}

function write_bash(    i, flags, completer) {
    completer = "_" name
    gsub(/-/, "_", completer)
    print completer "() {\n    local words\n    case $3 in"
    for (i = 1; i <= count; i++) {
        if (!read_flag(i))
            continue
        flags = flags " " flag
        if (value != "")
            printf "    %s) words='%s' ;;\n", flag, choices
    }
    printf "    *) words='%s' ;;\n    esac\n", trimmed(flags)
    print "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}"
    print "complete -o default -F " completer " " name
}

function write_zsh(    i) {
    printf "#compdef %s\n_arguments", name
    for (i = 1; i <= count; i++)
        if (read_flag(i))
            printf " \\\n    '%s%s[%s]%s'", flag, value == "" ? "" : "=", about,
                value == "" ? "" : ":value:" (choices == "" ? "_files" : "(" choices ")")
    print ""
}

function write_fish(    i) {
    for (i = 1; i <= count; i++)
        if (read_flag(i))
            printf "complete -c %s -l %s -d '%s'%s\n", name, substr(flag, 3), about,
                value == "" ? "" : choices == "" ? " -r" : " -x -a '" choices "'"
}

END {
    if (format == "man")
        write_man()
    else if (format == "bash")
        write_bash()
    else if (format == "zsh")
        write_zsh()
    else if (format == "fish")
        write_fish()
    else
        for (at = 1; at <= count; at++)
            if (is_command[at])
                print term[at]
}
