"""From an annotation to its shape.

The optional parts (`further`, `fields` and `models`) are imported where a type first needs one.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import (
    Collection,
    Iterable,
    Mapping,
    MutableMapping,
    MutableSequence,
    MutableSet,
    Sequence,
    Set,
)
from typing import Any, Union, get_args

from ..hints.docstring import split_docstring
from ..hints.forms import UNANNOTATED, derives_from, origin_of, typing_form
from ..hints.members import (
    NO_DEFAULT,
    UNSHOWN_DEFAULT,
    VARIADIC,
    Member,
    dataclass_members,
    is_field,
    typed_dict_members,
)
from ..hints.scope import Scope
from .containers import array_shape, object_shape, tuple_shape
from .defaults import completing, fresh_copy, with_default
from .scalars import ANY_SHAPE, NULL_SHAPE, SCALAR_SHAPES, choice_shape
from .shape import Definitions, Shape

# The class that an argument gets, for each annotation of a container.
_CONTAINER_CLASSES: dict[Any, type] = {
    list: list,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    dict: dict,
    Sequence: list,
    MutableSequence: list,
    Collection: list,
    Iterable: list,
    Set: set,
    MutableSet: set,
    Mapping: dict,
    MutableMapping: dict,
}
_WRAPPER_FORMS = (
    "Annotated",
    "Required",
    "NotRequired",
    "ReadOnly",
    "Final",
)
# A TypedDict cannot see these for itself when its annotations are text.
_WRAPPER_DEFAULTS = {
    "Required": NO_DEFAULT,
    "NotRequired": UNSHOWN_DEFAULT,
}


class ShapeBuilder:
    """Builds the shapes of one schema: of results if `output`, or else of arguments."""

    is_flat = True  # Only scalars and choices so far, so no value can be nested too deeply.

    def __init__(self, output: bool, ignore_unknown: bool = False, typed: bool = True) -> None:
        self.output = output
        self.drop_unknown = output or ignore_unknown
        self.typed = typed
        self.definitions = Definitions()

    def shape(self, hint: Any, scope: Scope) -> Shape:
        if hint is None:
            return NULL_SHAPE
        if type(hint) is type and hint in SCALAR_SHAPES:
            return SCALAR_SHAPES[hint]
        resolved = scope.resolve(hint)
        if resolved is not hint:  # An alias can contain itself by its quoted name.
            name = getattr(hint, "__forward_arg__", hint)
            return self.definitions.shape((name, scope), name, lambda: self.shape(resolved, scope))
        form = typing_form(hint)
        arguments = get_args(hint)
        if form in _WRAPPER_FORMS and arguments:
            return self._member_shape(Member("", hint, scope))
        if form == "Union":
            return self._union_shape(arguments, scope)
        if form == "Literal":
            return _literal_shape(arguments)
        if derives_from(hint, enum.Enum):
            return choice_shape(hint)
        self.is_flat = False
        if form == "Any" or hint in (object, UNANNOTATED):
            return ANY_SHAPE
        return self._class_shape(origin_of(hint), hint, scope)

    def _class_shape(self, cls: Any, hint: Any, scope: Scope) -> Shape:
        if isinstance(cls, type) and cls in _CONTAINER_CLASSES:
            return self._container_shape(_CONTAINER_CLASSES[cls], hint, scope)
        if hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_validator__"):
            return self._pydantic_shape(hint)
        if hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__optional_keys__"):
            return self.definitions.shape(hint, cls.__name__, lambda: self._record_shape(cls, hint))
        from .further import further_shape

        return further_shape(hint, scope, self.output, self.shape, self.definitions)

    def _pydantic_shape(self, hint: Any) -> Shape:
        from .models import pydantic_shape

        self.is_flat = False
        return pydantic_shape(hint, self.output, self.definitions)

    def _union_shape(self, hints: Sequence[Any], scope: Scope) -> Shape:
        from .unions import union_shape

        models = tuple(hint for hint in hints if hasattr(hint, "__pydantic_validator__"))
        options = []
        if len(models) > 1:  # A model ignores unknown keys, so only pydantic can tell the best fit.
            options.append(self._pydantic_shape(Union[models]))
            hints = [hint for hint in hints if hint not in models]
        for hint in hints:
            options.append(self.shape(hint, scope))
        return union_shape(options)

    def _container_shape(self, cls: type, hint: Any, scope: Scope) -> Shape:
        arguments = get_args(hint)
        items = [self.shape(item, scope) for item in arguments if item not in (..., ())]
        if cls is tuple and ... not in arguments and hasattr(hint, "__args__"):
            return tuple_shape(items, list if self.output else tuple)
        items = items or [ANY_SHAPE]
        if cls is dict:
            shape = object_shape({}, others=items[-1])
            if items[0] in (ANY_SHAPE, SCALAR_SHAPES[str]):
                return shape
            from .further import with_typed_keys

            return with_typed_keys(shape, items[0])
        if self.output or cls is list:
            return array_shape(items[0])
        shape = array_shape(items[0], cls)
        if cls is tuple:
            return shape
        return shape.plus(uniqueItems=True)

    def _record_shape(self, cls: Any, hint: Any) -> Shape:
        """A dataclass or a TypedDict."""
        is_dict = issubclass(cls, dict)
        members = typed_dict_members(cls) if is_dict else dataclass_members(cls, self.output)
        if hint is not cls:  # as in Box[int]
            from .further import fill_variables

            fill_variables(members, hint)
        docstring = cls.__doc__ or ""
        if docstring.startswith((f"{cls.__name__}(", "dict()")):  # Python wrote it.
            docstring = ""
        description, described = split_docstring(docstring)
        shape = self.members_shape(members, described, None if is_dict else cls, cls.__name__)
        if description:
            shape.schema["description"] = description
        return shape

    def members_shape(
        self,
        members: list[Member],
        described: dict[str, str],
        cls: type | None = None,
        class_name: str = "",
    ) -> Shape:
        """The parameters of a function, or the fields of a class. It converts to `cls`."""
        shapes = {}
        required = []
        others = None
        for member in members:
            try:
                shape = self._member_shape(member, described.get(member.name))
            except TypeError as error:
                name = member.name
                place = f"field {class_name}.{name}" if class_name else f"parameter {name!r}"
                raise TypeError(f"{place}: {error}") from None
            if member.default is VARIADIC:
                others = shape
                continue
            if member.default is NO_DEFAULT:
                required.append(member.key)
            elif not self.output:
                shape = with_default(shape, member.default)
            shapes[member.key] = shape
        if self.output:
            return object_shape(shapes, required, drop_unknown=True, source=cls)
        make: Any = cls
        special = [member for member in members if member.factory or member.key != member.name]
        if special:
            make = completing(cls or dict, special)
        return object_shape(shapes, required, others, drop_unknown=self.drop_unknown, make=make)

    def _member_shape(self, member: Member, description: str | None = None) -> Shape:
        """The shape of a member's value. What its annotation says of the member is set on that."""
        hint = member.scope.resolve(member.hint) if self.typed else object
        markers: list[Any] = []
        if is_field(member.default):
            markers.append(member.default)
            member.default = NO_DEFAULT
        while get_args(hint) and (form := typing_form(hint)) in _WRAPPER_FORMS:
            member.default = _WRAPPER_DEFAULTS.get(form, member.default)
            hint, *inner = get_args(hint)
            markers = inner + markers
        if description:
            markers.insert(0, description)
        if all(isinstance(marker, str) for marker in markers):
            shape = self.shape(hint, member.scope)
            if markers:
                shape = shape.plus(description=markers[-1])
        else:
            from .fields import FieldNotes

            self.is_flat = False
            notes = FieldNotes(markers, member, self.output)
            shape = ANY_SHAPE
            if self.typed:
                shape = notes.shape(hint, self.shape, self._pydantic_shape)
        if not member.factory and fresh_copy(member.default) is not member.default:
            member.factory = functools.partial(fresh_copy, member.default)
        return shape


def _literal_shape(values: Sequence[Any]) -> Shape:
    from .unions import union_shape

    choices = [value for value in values if value is not None]
    options = [choice_shape(choices)] if choices else []
    if None in values:
        options.append(NULL_SHAPE)
    return union_shape(options)
