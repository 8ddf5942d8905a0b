"""Split a Google, NumPy or Sphinx docstring into its prose and its parameter descriptions."""

from __future__ import annotations

_PARAMETER_HEADINGS = {
    "args",
    "arguments",
    "attributes",
    "keyword args",
    "keyword arguments",
    "other parameters",
    "parameters",
    "params",
}
_SPHINX_ROLES = (":param ", ":parameter ", ":arg ", ":argument ", ":key ", ":keyword ", ":ivar ")


def split_docstring(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The text without its parameter sections, and the description of each parameter."""
    first, *rest = (docstring or "").expandtabs().splitlines() or [""]
    margin = min([_indent_of(line) for line in rest if line.strip()], default=0)
    lines = [first.strip()] + [line[margin:].rstrip() for line in rest]
    prose: list[str] = []
    found: dict[str, str] = {}
    at = 0
    while at < len(lines):
        line = lines[at].strip()
        end = at
        if line.startswith((*_SPHINX_ROLES, ":type ")):
            head, _, text = line[1:].partition(":")
            end, more = _indented_after(lines, at)
            if not line.startswith(":type "):
                found[head.split()[-1].lstrip("\\*")] = f"{text} {more}".strip()
        elif line.rstrip(":").lower() in _PARAMETER_HEADINGS:
            end = _read_section(lines, at, found)
        if end == at and (line or (prose and prose[-1])):
            prose.append(lines[at])
        at = max(end, at + 1)
    return "\n".join(prose).strip(), found


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_underlined(lines: list[str], at: int) -> bool:
    return at + 1 < len(lines) and lines[at + 1].strip().startswith("---")


def _indented_after(lines: list[str], at: int) -> tuple[int, str]:
    """Where the entry that starts on this line ends, and the text of its further lines."""
    end = at + 1
    for index in range(end, len(lines)):
        if lines[index]:
            if _indent_of(lines[index]) <= _indent_of(lines[at]):
                break
            end = index + 1
    return end, " ".join(" ".join(lines[at + 1 : end]).split())


def _read_section(lines: list[str], heading: int, found: dict[str, str]) -> int:
    """Add a section's entries to `found` and give its end, which is `heading` if it has none."""
    numpy = _is_underlined(lines, heading)
    end, at, depth = heading, heading + 1 + numpy, None
    while True:
        while at < len(lines) and not lines[at]:
            at += 1
        if at == len(lines) or _is_underlined(lines, at):
            return end
        depth = _indent_of(lines[at]) if depth is None else depth
        head, colon, text = lines[at].partition(":")
        if "(" in head and ")" not in head:  # a colon inside the type
            text = text.partition("):")[2]
        names = [name.strip(" -*`\\") for name in head.partition("(")[0].split(",")]
        is_entry = (colon or numpy) and all(name.isidentifier() for name in names)
        # Entries level with a Google heading could be told from the next heading by name only.
        is_heading = depth <= _indent_of(lines[heading]) and head.strip().istitle() and not numpy
        if not is_entry or is_heading or _indent_of(lines[at]) != depth:
            return end
        end, more = _indented_after(lines, at)
        found.update(dict.fromkeys(names, more if numpy else f"{text} {more}".strip()))
        at = end
