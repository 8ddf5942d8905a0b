"""Which callables can be tools, and what is read from them."""

import asyncio
import functools
import inspect
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Optional, Union

import pytest
from support import ROOT

from minimcp import Field
from minimcp.schema.hints.docstring import split_docstring
from minimcp.schema.problems import Invalid
from minimcp.schema.signature import UNANNOTATED, Injected, Interim, Signature


class Context(Injected):
    def __class_getitem__(cls, item):
        return cls


class OwnContext(Context):
    pass


def read(function, **options):
    return Signature(function, **options)


def call(function, arguments, **options):
    signature = read(function, **options)
    return signature.function(**signature.bind(arguments))


def names(function):
    return list(read(function).input_schema["properties"])


def add(a: int, b: int = 0) -> int:
    """Add two numbers.

    Args:
        a: The first.
    """
    return a + b


def test_plain_function():
    signature = read(add)
    assert signature.input_schema == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first."},
            "b": {"type": "integer", "default": 0},
        },
        "required": ["a"],
        "additionalProperties": False,
    }
    assert signature.description == "Add two numbers."
    assert (signature.returns, signature.function, signature.is_async) == (int, add, False)
    assert signature.context_name is None


def test_no_parameters():
    signature = read(lambda: 1)
    assert signature.input_schema["properties"] == {}
    assert (signature.description, signature.returns) == ("", UNANNOTATED)
    with pytest.raises(Invalid, match="x: unknown name; none is expected"):
        signature.bind({"x": 1})


def test_all_problems_at_once_and_arguments_untouched():
    with pytest.raises(Invalid) as caught:
        read(add).bind({"b": "x", "c": 1})
    assert str(caught.value).splitlines() == [
        "a: required, but missing",
        'b: expected an integer, got "x"',
        "c: unknown name; the valid names are a, b",
    ]
    arguments = {"a": "1", "b": None, "c": 1}
    assert read(add, ignore_unknown=True).bind(arguments) == {"a": 1}
    assert arguments == {"a": "1", "b": None, "c": 1}
    assert "additionalProperties" not in read(add, ignore_unknown=True).input_schema


def test_null_means_the_default_unless_it_is_a_value():
    def tool(a: int = 10, b: Optional[int] = 10, c: Optional[str] = None, d: str = None):
        return a, b, c, d

    assert call(tool, dict.fromkeys("abcd")) == (10, None, None, None)
    assert read(tool).input_schema["properties"] == {
        "a": {"type": "integer", "default": 10},
        "b": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 10},
        "c": {"type": "string"},
        "d": {"type": "string"},
    }
    with pytest.raises(Invalid, match="a: expected an integer, got null"):
        read(add).bind({"a": None})


class Service:
    """A service."""

    @dataclass
    class Options:
        n: int

    def method(self, options: "Options", other: "Optional[Service.Options]" = None):
        return options.n

    @classmethod
    async def made(cls, x: int):
        """Made."""

    @staticmethod
    def static(x: int):
        pass

    async def __call__(self, x: int):
        return x


def test_methods_and_callable_objects():
    assert call(Service().method, {"options": {"n": "1"}}) == 1
    assert names(Service.made) == names(Service.static) == names(Service()) == ["x"]
    assert read(Service.made).is_async and read(functools.partial(Service())).is_async
    assert [read(f).description for f in (Service(), Service.made)] == ["A service.", "Made."]
    assert call(Service.Options, {"n": 2}) == Service.Options(2)
    with pytest.raises(TypeError, match="not callable"):
        read(5)


def test_partial_hides_what_it_fixes():
    def query(db: object, text: str, *, key: bytes, **more: int):
        """Query."""
        return db, text, key, more

    fixed = functools.partial(query, "db", key=b"k")
    assert (names(fixed), read(fixed).description) == (["text"], "Query.")
    assert call(fixed, {"text": "t", "n": "1"}) == ("db", "t", b"k", {"n": 1})
    for name in "key", "db":
        with pytest.raises(Invalid, match=f"{name}: this name is reserved"):
            call(fixed, {"text": "t", name: 1})


def test_wrappers():
    @functools.wraps(add)
    async def outer(*args, **kwargs):
        return add(*args, **kwargs)

    assert read(outer).is_async and read(outer).input_schema == read(add).input_schema
    assert asyncio.run(call(outer, {"a": "2"})) == 2
    assert not read(functools.wraps(Service.made)(lambda **kwargs: 1)).is_async
    cached = functools.lru_cache(add)
    assert (call(cached, {"a": 1}), read(cached).description) == (1, "Add two numbers.")
    outer.__signature__ = inspect.signature(lambda z: 0)
    assert names(outer) == ["z"]


def test_positional_only_and_star_args():
    def tool(ctx: Context, a: int, b: int = 5, /, *rest, c: int = 1):
        return ctx, a, b, c

    signature = read(tool)
    assert signature.function(ctx="C", **signature.bind({"a": 1, "c": 2})) == ("C", 1, 5, 2)
    assert call(divmod, {"x": 7, "y": 2}) == (3, 1)


@pytest.mark.parametrize(
    "hint",
    [Context, OwnContext, Optional[Context], Context[int, str], Annotated[Context, "x"]]
    + ["Context | None", "Context[Missing]", "missing.Context", "Optional[missing.Context]"],
)
@pytest.mark.parametrize("typed", [True, False])
def test_context(hint, typed):
    def tool(c, x: int, **more):
        pass

    tool.__annotations__["c"] = hint
    signature = read(tool, typed=typed)
    assert (signature.context_name, list(signature.input_schema["properties"])) == ("c", ["x"])
    with pytest.raises(Invalid, match="reserved"):
        signature.bind({"x": 1, "c": "forged"})


def test_annotation_that_cannot_be_expressed():
    def tool(sock: Service, later: "Missing" = Field(3, ge=9)) -> "Missing":  # noqa: F821
        return sock, later

    with pytest.raises(TypeError, match="parameter 'sock'.*Service"):
        read(tool)
    with pytest.raises(TypeError, match="parameter 'later'.*Missing"):
        read(functools.partial(tool, 1))
    assert read(tool, typed=False).returns is UNANNOTATED
    assert call(tool, {"sock": "5"}, typed=False) == ("5", 3)


FUTURE = """
from __future__ import annotations
import datetime
from dataclasses import InitVar, dataclass, field
from datetime import date
from typing import Annotated, ClassVar
from typing_extensions import NotRequired, TypedDict

class Row(TypedDict):
    n: int | None
    note: NotRequired[Annotated[str | None, "A note"]]

def make():
    @dataclass
    class Node:
        count: ClassVar[int] = 0
        seed: InitVar[int | None] = None
        date: date | None = None
        children: list[Node | None] = field(default_factory=list)

    def tool(node: Node, rows: list[Row], n: "int" | None = None) -> list[int | None]:
        return node, rows, n

    return Signature(tool)

signature = make()
arguments = {"node": {"seed": 1, "children": [None, {"date": "2020-01-02"}]}, "rows": [{"n": "1"}]}
node, rows, n = signature.function(**signature.bind(arguments))
assert node.children[1].date == date(2020, 1, 2) and rows == [{"n": 1}]
properties = signature.input_schema["properties"]
assert properties["n"] == {"type": "integer"}
assert properties["rows"]["items"]["required"] == ["n"]
assert properties["rows"]["items"]["properties"]["note"]["description"] == "A note"
assert signature.output().convert([1, None]) == [1, None]
"""

NEW_SYNTAX = """
from dataclasses import dataclass
type Tree[T] = T | list[Tree[T]]
type Name = str

@dataclass
class Box[T]:
    item: T
    next: Box[T] | None = None

def tool(tree: Tree[int], box: Box[Name], later: Later, ctx: Context[Gone]) -> Gone: ...

@dataclass
class Later:
    n: int

signature = Signature(tool)
box = {"item": "a", "next": {"item": "b"}}
bound = signature.bind({"tree": [["1"]], "box": box, "later": {"n": 1}})
assert bound == {"tree": [[1]], "box": Box("a", Box("b")), "later": Later(1)}
assert signature.input_schema["$defs"]["Box"]["properties"]["item"] == {"type": "string"}
assert signature.context_name == "ctx" and signature.returns is UNANNOTATED
"""

LIGHT = '''
def add(a: int, b: "int" = 0, c: list[str] = []) -> int:
    """Add.

    Args:
        a: The first.
    """
signature = Signature(add)
assert signature.bind({"a": "1"}) == {"a": 1, "c": []} and signature.output().convert(1) == 1
heavy = {"inspect", "dataclasses"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
def maybe(a: "list[int | None] | None" = None): ...
assert Signature(maybe).bind({"a": [None, "1"]}) == {"a": [None, 1]}
'''

PRELUDE = """
import sys
from minimcp.schema.signature import UNANNOTATED, Injected, Signature
class Context(Injected): ...
exec(sys.argv[1])
"""


def run_module(source, *flags):
    subprocess.run([sys.executable, *flags, "-c", PRELUDE, source], cwd=ROOT, check=True)


def test_modern_annotations():
    run_module(FUTURE)
    if sys.version_info >= (3, 14):
        run_module(NEW_SYNTAX)


def test_plain_tool_imports_nothing_heavy():
    run_module(LIGHT, "-S")


PARTS = {
    "types": "minimcp.schema.convert.further",
    "field": "minimcp.schema.convert.fields",
    "pydantic": "minimcp.schema.convert.models",
    "validator": "minimcp.schema.validate.validator",
}
EVERYDAY = """
import enum, functools
from dataclasses import dataclass, field
from typing import *

class Color(enum.Enum):
    RED = "red"

class Row(TypedDict, total=False):
    n: Annotated[int, "How many"]

@dataclass
class Node:
    kids: list["Node"] = field(default_factory=list)

class Service:
    def tool(self, a: "int | None", b: Literal[1, None], c: Color, d: set[str] = {"x"}): ...

@functools.wraps(Service().tool)
def wrapped(**keywords): ...

def rows(a: Row, b: Mapping[str, Any], c: tuple[int, str], ctx: Context) -> Optional[Node]: ...
def others(**more: float): ...

for tool in wrapped, rows, others:
    Signature(tool).output()
"""
WITH_HINT = """
import datetime, typing, annotated_types
def tool(x: {}): ...
Signature(tool)
"""


@pytest.mark.parametrize(
    "source, parts",
    [
        (EVERYDAY, []),
        ("Signature(__import__('functools').partial(lambda x: x, 1))", ["types"]),
        (WITH_HINT.format("datetime.date"), ["types"]),
        (WITH_HINT.format("dict[int, str]"), ["types"]),
        (WITH_HINT.format("typing.Annotated[int, annotated_types.MultipleOf(2)]"), ["field"]),
        (
            WITH_HINT.format("str = __import__('minimcp').Field(pattern='a')"),
            ["field", "validator"],
        ),
        (WITH_HINT.format("__import__('pydantic').HttpUrl"), ["pydantic", "validator"]),
    ],
    ids=range(7),
)
def test_an_optional_part_loads_at_registration_and_only_if_needed(source, parts):
    loaded = f"[part for part, module in {PARTS}.items() if module in sys.modules]"
    run_module(f"{source}\nassert {loaded} == {parts}, {loaded}")


def test_a_marker_of_pydantic_works_in_a_program_with_no_model():
    hint = "typing.Annotated[int, __import__('pydantic').AfterValidator(abs)]"
    run_module(WITH_HINT.format(hint) + "assert Signature(tool).bind({'x': -1}) == {'x': 1}")


def functions_entered(function, value):
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
    try:
        function(value)
    finally:
        sys.setprofile(None)
    return len(entered)


@pytest.mark.parametrize("hint, value", [(int, 1), (float, 0.5), (str, "a"), (bool, True)])
def test_scalars_are_checked_in_one_function(hint, value):
    def tool(a: hint, b: Optional[hint] = None, c: int = 0) -> hint:
        pass

    signature = read(tool)
    assert functions_entered(signature.bind, {"a": value, "b": value}) == 1
    assert functions_entered(signature.output(required=True).convert, value) == 1


class Block(dict):
    pass


class Question(dict, Interim):
    pass


def output_of(hint, required=False):
    def tool() -> hint:
        pass

    return read(tool).output(required, (Block,))


@pytest.mark.parametrize(
    "hint",
    [str, None, Optional[str], Annotated[str, "Text"], Any, list, UNANNOTATED, Service]
    + [Block, list[Union[str, Block]], Union[int, Block], Question, Union[str, Question]],
)
def test_what_is_not_data_has_no_output_schema(hint):
    assert output_of(hint) is None


def test_output_schema():
    assert output_of(Union[int, Question]).schema == {"type": "integer"}
    assert output_of(Literal["a"]).schema == {"type": "string", "enum": ["a"]}
    assert output_of(dict[str, Any]).schema == {"type": "object"}
    assert output_of(str, required=True).schema == {"type": "string"}
    with pytest.raises(TypeError, match="Service"):
        output_of(Service, required=True)


def test_a_function_in_an_annotation_sees_names_that_are_defined_later():
    names = {}
    exec("from typing import *; from pydantic import AfterValidator", names)
    exec("def tool(x: 'Annotated[int, AfterValidator(lambda x: x + LATER)]'): ...", names)
    signature = read(names["tool"])
    names["LATER"] = 1
    assert signature.bind({"x": 1}) == {"x": 2}


DOCSTRINGS = [
    """Find.

    Args:
        city (str, optional): The city,
            by name: any.
        *n (dict(a: b)): How many.

    Returns:
        Rows.
    """,
    """Find.\r
\r
    Arguments:\r
    - `city`: The city, by name: any.\r
    - n:\r
        How many.\r
\r
    Returns:\r
        Rows.\r
    """,
    """
    Find.

    Parameters
    ----------
    city : str
        The city,

        by name: any.
    n
        How many.

    Returns
    -------
    Rows.
    """,
    """Find.

    :param str city: The city,
        by name: any.
    :param n: How many.
    :type n: int

    :returns: Rows.
    """,
]


@pytest.mark.parametrize("docstring", DOCSTRINGS)
def test_docstring_styles(docstring):
    text, found = split_docstring(docstring)
    assert found == {"city": "The city, by name: any.", "n": "How many."}
    assert text.startswith("Find.\n\n") and text.endswith("Rows.") and "\n\n\n" not in text
    assert "city" not in text and "int" not in text


def test_docstring_prose_is_kept():
    prose = "Run.\n\nArguments:\n    Whatever the shell takes\n\nExample:\n    a: b"
    assert split_docstring("\n" + prose) == (prose, {})
    assert split_docstring("Args:\n    a: One.\n    ") == ("", {"a": "One."})
