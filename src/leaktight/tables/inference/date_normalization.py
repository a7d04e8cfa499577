"""Regular expression rewrites of date strings that no strftime format can parse."""

import polars as pl

from leaktight.tables.inference.parsing import ParseFunction

# In German, French, Spanish, Portuguese, Italian and Dutch, where they differ from English.
_MONTH_PATTERNS = {
    "Jan": "januar|januari|jänner|janv|janvier|ene|enero|janeiro|gen|gennaio",
    "Feb": "februar|februari|févr?|février|febrero|fev|fevereiro|febbraio",
    "Mar": "märz?|mrz|mars|marzo|março|maart|mrt",
    "Apr": "avr|avril|abr|abril|aprile",
    "May": "mai|mayo|maio|mag|maggio|mei",
    "Jun": "juni|juin|junio|junho|giu|giugno",
    "Jul": "juli|juil|juillet|julio|julho|lug|luglio",
    "Aug": "août|ago|agosto|augustus",
    "Sep": "sept|septembre|septiembre|set|setembro|settembre",
    "Oct": "okt|oktober|octobre|octubre|out|outubro|ott|ottobre",
    "Nov": "novembre|noviembre|novembro",
    "Dec": "dez|dezember|déc|décembre|dic|diciembre|dezembro|dicembre",
}
_ZONE_PATTERNS = {
    "+0000": "UTC|GMT",
    "+0100": "CET|BST",
    "+0200": "CEST",
    "+0900": "JST|KST",
    "-0400": "EDT",
    "-0500": "EST|CDT",
    "-0600": "CST|MDT",
    "-0700": "MST|PDT",
    "-0800": "PST",
}
_REWRITES = [
    (r"^\s+|\s+$", ""),
    (r"[\s&&[^ ]]", " "),
    (r"(\d)(?:st|nd|rd|th|er)\b", "$1"),
    (r" (?:of|de) ", " "),
    *((rf"(?i)\b(?:{names})\b", month) for month, names in _MONTH_PATTERNS.items()),
    (r"(?i)\b([ap])\. ?m\.", "${1}m"),
    (r"(\d{4}) ?(?:\u0433|r)\.", "$1"),  # The word for "year" in Russian and Polish.
    (r"(\d) (?:à )?(\d\d?)h(\d\d)$", "$1 $2:$3"),
    (r"(?:GMT|UTC)([+-]\d\d:?\d\d)(?: \(.+\))?$", "$1"),  # JavaScript's format.
    (r"([+-]\d{4}) [A-Z]{3,4}$", "$1"),
    *((rf"(:\d\d[\d.]*(?: ?[AP]M)?) ?(?:{names})\b", f"$1 {offset}") for offset, names in _ZONE_PATTERNS.items()),
    (r"^(.+) (\d\d:\d\d:\d\d(?: [+-]\d{4})?) (\d{4})$", "$1 $3 $2"),  # The format of C's ctime and of Twitter.
    (r"^(\d{4})(\d\d)(\d\d)[T_ ](\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{4}-\d\d-\d\d)-(\d\d)\.(\d\d)\.(\d\d)", "$1 $2:$3:$4"),  # Db2's format.
    (r"(\d) (\d\d?)\.(\d\d)\.(\d\d(?:\.\d+)?(?: [AP]M)?)$", "$1 $2:$3:$4"),
    (r"(\d) (\d\d?)\.(\d\d)$", "$1 $2:$3"),
    (r"(:\d\d),(\d+)", "$1.$2"),
    (r"^Q([1-4])[-/ ]?(\d{4})$", "${2}Q$1"),
    *((rf"^(\d{{4}})[-/ ]?Q{quarter + 1}$", f"$1-{3 * quarter + 1:02}") for quarter in range(4)),
]
_ANY_REWRITE_PATTERN = "|".join(f"(?:{pattern})" for pattern, _ in _REWRITES)


def build_date_normalizer(texts: pl.Series) -> tuple[ParseFunction, pl.Series]:
    """Return a function that applies only the rewrites that `texts` need, and the rewritten `texts`."""
    rewrites = []
    for pattern, replacement in _REWRITES if texts.str.contains(_ANY_REWRITE_PATTERN).any() else ():
        if texts.str.contains(pattern).any():
            rewrites.append((pattern, replacement))
            texts = texts.str.replace_all(pattern, replacement)

    def normalize_text(text: pl.Expr) -> pl.Expr:
        for pattern, replacement in rewrites:
            text = text.str.replace_all(pattern, replacement)
        return text

    return normalize_text, texts
