"""The values of `format` that are enforced, each as a regex that matches a whole string."""


def _ipv6() -> str:
    group = "[0-9a-fA-F]{1,4}"
    forms = [f"(?:{group}:){{7}}{group}", f"(?:{group}:){{6}}{_IPV4}"]
    for count in range(8):
        head = ":".join([group] * count) + "::"
        forms.append(f"{head}(?:(?:{group}:){{0,{6 - count}}}{group})?" if count < 7 else head)
        if count < 6:
            forms.append(f"{head}(?:{group}:){{0,{5 - count}}}{_IPV4}")
    return "|".join(forms)


_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:Z|[+-]{_CLOCK})"
_SPAN = "T(?:#H(?:#M(?:#S)?)?|#M(?:#S)?|#S)"
_DURATION = f"P(?:(?:#Y(?:#M(?:#D)?)?|#M(?:#D)?|#D)(?:{_SPAN})?|{_SPAN}|#W)"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_WORD = r"[a-zA-Z0-9!#$%&'*+\/=?^_`{|}~-]+"
_NAME_PART = "(?:[a-zA-Z0-9._~!$&'()*+,;=-]|%[0-9a-fA-F]{2})"
_PATH_PART = f"(?:{_NAME_PART}|[:@])"
_AUTHORITY = rf"(?:(?:{_NAME_PART}|:)*@)?(?:{_NAME_PART}*|\[(?:{_ipv6()})\])(?::[0-9]*)?"
_SEGMENTS = rf"(?:\/{_PATH_PART}*)*"
_QUERY = rf"(?:{_PATH_PART}|[\/?])*"
_ROOTED = rf"\/\/{_AUTHORITY}{_SEGMENTS}|\/(?:{_PATH_PART}+{_SEGMENTS})?"
_URI_END = rf"(?:\?{_QUERY})?(?:#{_QUERY})?"
_URI = f"[a-zA-Z][a-zA-Z0-9+.-]*:(?:{_ROOTED}|{_PATH_PART}+{_SEGMENTS})?{_URI_END}"

FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": _DURATION.replace("#", "[0-9]{1,9}"),
    "email": rf"{_WORD}(?:\.{_WORD})*@{_LABEL}(?:\.{_LABEL})+",
    "hostname": rf"{_LABEL}(?:\.{_LABEL})*",
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "uuid": "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "uri": _URI,
    "uri-reference": f"{_URI}|(?:{_ROOTED}|(?:{_NAME_PART}|@)+{_SEGMENTS})?{_URI_END}",
}
