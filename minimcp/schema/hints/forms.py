"""What kind of thing an annotation is."""

from __future__ import annotations

from typing import Any, get_origin

_TYPING_MODULES = ("typing", "typing_extensions", "types")


class UNANNOTATED:
    """Stands for a missing annotation."""


def origin_of(hint: Any) -> Any:
    """`list` for `list[int]`, and `int` for `int`."""
    return get_origin(hint) or hint


def typing_form(hint: Any) -> str:
    """Which construct of `typing` this is: "Union", "Literal", "Required" and so on, or "".

    It goes by name, because typing_extensions and each Python have their own objects for these.
    """
    shown = repr(origin_of(hint))
    path = shown.removeprefix("<class '").removesuffix("'>")
    module, _, name = path.rpartition(".")
    if module in _TYPING_MODULES:
        return name.replace("UnionType", "Union")
    return ""


def derives_from(hint: Any, bases: type | tuple[type, ...]) -> bool:
    origin = origin_of(hint)
    return isinstance(origin, type) and issubclass(origin, bases)


def annotations_of(owner: Any) -> dict[str, Any]:
    try:
        return getattr(owner, "__annotations__", {})
    except NameError:  # From Python 3.14 they are evaluated here, and a name may be undefined.
        library = __import__("annotationlib")
        return dict(library.get_annotations(owner, format=library.Format.FORWARDREF))
