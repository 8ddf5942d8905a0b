"""Split a Google, NumPy or Sphinx docstring into its prose and its parameter descriptions."""

from __future__ import annotations

import re

_SECTION_HEADING = r"""
    ^(?P<margin>[ ]*)
    (?i: (?:keyword[ ])?arg(?:ument)?s | attributes | (?:other[ ])?parameters | params ) :?
"""
# One or more names, perhaps as a bullet, as code or with stars.
_ENTRY_NAMES = r"(?![ ]) (?:[-*`\\ ]* [^\W\d]\w* [*` ]* (?:,|(?=[(:\n])))+"
# The lines that continue an entry are indented more than it is.
_ENTRY_REST = r"(?:\n+ (?P=indent)[ ] .*)*"

_GOOGLE_SECTION = rf"""(?mx)
    {_SECTION_HEADING}
    (?=\n+ (?P<indent>[ ]*))
    (?P<entries>(?:
        \n+ (?!(?P=margin) [A-Z][a-z]* :)  # not the next heading
        (?P=indent) {_ENTRY_NAMES} (?:\(.*)? : .*
        {_ENTRY_REST}
    )+) \n
"""
_GOOGLE_ENTRY = rf"""(?x)
    \n (?P<indent>[ ]*)
    (?P<names>[^(:\n]+) (?:\(.*?\)[ ]* | \(.*?)? :
    (?P<text>.* {_ENTRY_REST})
"""
_NUMPY_SECTION = rf"""(?mx)
    {_SECTION_HEADING} \n [ ]* --- .*
    (?=\n+ (?P<indent>[ ]*))
    (?P<entries>(?:
        \n+ (?!.* \n [ ]* ---)  # not the next heading
        (?P=indent) {_ENTRY_NAMES} (?:[(:].*)?
        {_ENTRY_REST}
    )+) \n
"""
_NUMPY_ENTRY = rf"""(?x)
    \n (?P<indent>[ ]*)
    (?P<names>[^(:\n]+) .*
    (?P<text>{_ENTRY_REST})
"""
_SPHINX_SECTION = rf"""(?mx)
    ^(?P<indent>[ ]*)
    (?P<entries>
        : (?:param|parameter|arg|argument|key|keyword|ivar|type) [ ] .*
        {_ENTRY_REST}
    ) \n
"""
_SPHINX_ENTRY = r"(?sx) ^:(?!type) [^:]*? (?P<names>\w+) (?:=[^:]*)? [ ]* : (?P<text>.*)"

# A style's patterns are compiled only if its mark is in the text, to keep a launch quick.
_DOCSTRING_STYLES = [
    ("---", _NUMPY_SECTION, _NUMPY_ENTRY),
    (":", _GOOGLE_SECTION, _GOOGLE_ENTRY),
    (":", _SPHINX_SECTION, _SPHINX_ENTRY),
]


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The text without its parameter sections, and the description of each parameter."""
    text = _without_margin(docstring)
    described = {}
    for mark, section_syntax, entry_syntax in _DOCSTRING_STYLES:
        if mark not in text:
            continue
        for section in re.finditer(section_syntax, text):
            for entry in re.finditer(entry_syntax, section["entries"]):
                for name in re.findall(r"\w+", entry["names"]):
                    described[name] = " ".join(entry["text"].split())
        text = re.sub(section_syntax, "", text)
    while "\n\n\n" in text:
        text = text.replace("\n\n\n", "\n\n")
    return text.strip(), described


def _without_margin(docstring: str) -> str:
    """As `inspect.cleandoc`, whose module is slow to import. Each line ends in a newline."""
    first, *rest = docstring.expandtabs().split("\n")
    indents = [len(line) - len(line.lstrip()) for line in rest if line.strip()]
    margin = min(indents, default=0)
    text = first.strip() + "\n"
    for line in rest:
        text += line[margin:].rstrip() + "\n"
    return text
