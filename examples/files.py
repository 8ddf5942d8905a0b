"""Lists, reads and searches one folder, and nothing outside it: python files.py FOLDER"""

import os
import sys
from pathlib import Path

from minimcp import MCPServer, ToolError

MAX_BYTES = 200_000
MAX_RESULTS = 200

root = Path(sys.argv[1] if len(sys.argv) > 1 else ".").resolve()
server = MCPServer("files", instructions="Paths are relative to the shared folder.")
READ_ONLY = {"read_only_hint": True}


def inside(path: str) -> Path:
    """Where the path really leads. Comparing whole parts keeps /data-old out of /data."""
    try:
        found = (root / path).resolve()
        if not found.is_relative_to(root):
            raise ToolError(f"{path} is outside the shared folder")
        # At a loop of links resolve() gives up, and a link after it would still be followed.
        if found.resolve(strict=True) == found:
            return found
    except (OSError, RuntimeError, ValueError):
        pass
    raise ToolError(f"{path} does not exist")


@server.tool(annotations=READ_ONLY)
def list_files(path: str = ".") -> list[str]:
    """The names in a folder. Those of folders end with a slash."""
    try:
        with os.scandir(inside(path)) as entries:
            names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
    except OSError as error:
        raise ToolError(f"{path} cannot be listed: {error.strerror}") from None
    rest = len(names) - MAX_RESULTS
    return names if rest <= 0 else [*names[:MAX_RESULTS], f"... and {rest} more"]


@server.tool(annotations=READ_ONLY)
def read_file(path: str) -> str:
    """The text of a file."""
    file = inside(path)
    if not file.is_file():  # A named pipe would block for good.
        raise ToolError(f"{path} is not a file")
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ToolError(f"{path} is too large: {size} bytes, and the limit is {MAX_BYTES}")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise ToolError(f"{path} cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise ToolError(f"{path} is binary, or not UTF-8")
    return text


@server.tool(annotations=READ_ONLY)
def search_files(text: str, path: str = ".") -> list[str]:
    """Lines that hold the text in any case, as "file:line: text". Skips large and binary files."""
    found = []
    for folder, _, names in os.walk(inside(path)):  # It enters no linked folder.
        for name in sorted(names):
            file = Path(folder, name).relative_to(root).as_posix()
            try:
                lines = read_file(file).splitlines()
            except ToolError:
                continue
            for number, line in enumerate(lines, 1):
                if text.casefold() in line.casefold():
                    if len(found) == MAX_RESULTS:
                        return [*found, "... and more: narrow the search"]
                    found.append(f"{file}:{number}: {line[:200]}")
    return found


if __name__ == "__main__":
    server.run()
