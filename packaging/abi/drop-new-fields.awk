# Usage: awk -f drop-new-fields.awk BASELINE.abi CURRENT.abi
#
# Prints CURRENT without the fields that a struct gained past its last one in BASELINE, so that
# abidiff reports all changes but that one. A suppression would hide the struct's other changes too.

BEGIN {
    # The library indexes arrays of these with no element size.
    never_grows = "^ptxrt_(arg|dtype_facts|output|traffic)$"
}

function attribute(name) {
    if (!match($0, " " name "='[^']*'"))
        return ""
    return substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 4)
}

/<class-decl / && !/\/>$/ {
    type = attribute("name")
    if (NR == FNR && type ~ /^ptxrt_/ && type !~ never_grows)
        bits[type] = attribute("size-in-bits")
    else if (type in bits && attribute("size-in-bits") + 0 > bits[type] + 0)
        sub(/size-in-bits='[0-9]+'/, "size-in-bits='" bits[type] "'")
}

/<data-member / && type in bits {
    if (NR == FNR)
        last_offset[type] = attribute("layout-offset-in-bits") + 0
    else
        is_new = attribute("layout-offset-in-bits") + 0 > last_offset[type]
}

NR > FNR && !is_new { print }

/<\/data-member>/ { is_new = 0 }
/<\/class-decl>/ { type = "" }
