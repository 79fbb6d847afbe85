"""Hide passwords and tokens in messages, logs and reports.

Whole build logs pass through here, so every pattern takes linear time: none looks past white space,
a double quote, or the start of the next URL.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from portwright.model.findings import Report

_HIDDEN = "****"
# The end of a scheme, also as JSON and percent-encoding write it, and as pathlib shortens it.
_SCHEME_END = r"(?::|%3[Aa])(?://|\\/\\/|%2[Ff]%2[Ff])|(?<=http):/|(?<=https):/"
# The end of a scheme, and the rest of that URL.
_URL = re.compile(rf'({_SCHEME_END})((?:(?!{_SCHEME_END})[^\s"])++)')
_LOGIN = re.compile(
    r"""
    (?: [^/:@]*+ : (?!\d+[/\\]) .*  # a user and a password, in which people leave / and @ as is
      | (?!git@) [^/]+              # a token in the user's place
    ) (@|%40)
    """,
    re.VERBOSE,
)
# What follows the colon is not a port, so the URL was cut off within its password.
_TRUNCATED_LOGIN = re.compile(r"[\w.%+-]*+:(?![\d$<{\\])[^/@]++$")
# conda puts a token in the path: HOST/t/TOKEN/CHANNEL.
_CONDA_TOKEN = re.compile(r"^([^/]+/t/)[^/]+")
# A URL up to its question mark, and the query, which may hold a signature.
_QUERY = re.compile(r"""(://(?:(?!://)[^\s?#"])++\?)([^\s#"']++)""")
# Compilers' messages link to bug trackers and manuals in this way.
_HARMLESS_QUERY = re.compile(r"(?i)(id|linkid|view)=[\w-]{1,12}")

# The next three find user:password@host with no scheme. First, a word or path part with an @.
_WORD_WITH_AT = re.compile(r'(?<![^\s"/\\])(?=[^\s"/\\]*?(?:@|%40))[^\s"/\\]++/?')
# A user name and its colon, but not mailto:, C++'s :: or grep's FILE:LINE:.
_USER = re.compile(r"(?<![\w.%+@:-])(?!mailto:)(?:(?!%3A)[\w.%+@-])*+(?::|%3A)(?!:|\d+:)")
# An @ before a host name or an address, unlike linkers' foo@8, foo@plt and foo@GLIBC_2.2.5.
_HOST = re.compile(
    r"(@|%40)(?=[a-z\d.-]++(?:/|(?::|%3A)\d{1,5}\b)|localhost\b|\d{1,3}(?:\.\d{1,3}){3}"
    r"|[a-z\d-]++\.[a-z]{2})"
)


def _hide_login(url: re.Match[str]) -> str:
    scheme_end, rest = url.groups()
    if login := _LOGIN.match(rest):
        rest = _HIDDEN + rest[login.start(1) :]
    elif _TRUNCATED_LOGIN.match(rest):
        rest = _HIDDEN
    return scheme_end + _CONDA_TOKEN.sub(rf"\1{_HIDDEN}", rest)


def _hide_query(url: re.Match[str]) -> str:
    query = url[2].rstrip(".,:)")  # these belong to the sentence around it
    if "=" not in query or _HARMLESS_QUERY.fullmatch(query):
        return url[0]
    return url[1] + _HIDDEN + url[2][len(query) :]


def _hide_bare_login(match: re.Match[str]) -> str:
    """Hide the start of user:password@host, which pip and curl take as a proxy."""
    word = match[0]
    end = max((host.start() for host in _HOST.finditer(word)), default=0)
    user = _USER.search(word, 0, end)
    if not user or user.end() == end or word.endswith(_HIDDEN, 0, end):
        return word
    return word[: user.start()] + _HIDDEN + word[end:]


def redact(text: str) -> str:
    """Replace the logins, conda tokens and query strings of the URLs in a string with ****."""
    if "/" in text or "%" in text:
        text = _QUERY.sub(_hide_query, _URL.sub(_hide_login, text))
    if "@" in text or "%40" in text:
        text = _WORD_WITH_AT.sub(_hide_bare_login, text)
    return text


def redact_report(report: Report) -> Report:
    """Hide passwords that got into a report from an argument or another program's output."""

    def hide(item: Any, *fields: str) -> Any:
        texts = {name: text for name in fields if (text := getattr(item, name))}
        return replace(item, **{name: redact(text) for name, text in texts.items()})

    fields = ("message", "hint", "excerpt", "job", "subject")
    findings = (hide(each, *fields) for each in report.findings)
    skipped = (hide(each, "what", "reason") for each in report.skipped)
    return replace(report, findings=tuple(findings), skipped=tuple(skipped))
