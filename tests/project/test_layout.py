"""The package's size, and the rules of its layout, on which the single file rests."""

import ast
import builtins
import collections
import sys

import pytest
from codesize import is_docstring, size_of
from copies import copy
from support import ROOT

from minimcp.cli.parts import ACCELERATOR

# tests/helpers/codesize.py says what a line and a node are.
MAX_NODES = {"minimcp/core": 1650}
MAX_LINES = {"minimcp/core": 370, "examples/core_only.py": 25}
MAX_VENDORED_NODES = {"mini": 10900, "stdio": 27700}
MAX_NODES_A_LINE = 4.7
MAX_CIRCLE = 2  # files that import each other

PACKAGE = ROOT / "minimcp"
RANKS = {
    "version": 0,
    "base": 0,
    "wire": 1,
    "core": 2,
    "schema": 3,
    "mini": 4,
    "server": 5,
    "client": 5,
    "host": 6,
}
RANKS.update({"cli": 7, "__main__": 8})
LIGHT_MODULES = ("__future__", "collections.abc", "typing")
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
}
MODULES = {name: tree for name, tree in TREES.items() if not name.endswith("__init__")}
JOINED = {name: tree for name, tree in MODULES.items() if not name.startswith(("cli.", "__main__"))}
FOLDERS = sorted(path.parent.relative_to(ROOT).as_posix() for path in PACKAGE.rglob("__init__.py"))


def nodes(modules, *kinds):
    for name, tree in modules.items():
        yield from ((name, node) for node in ast.walk(tree) if isinstance(node, kinds))


def target_of(name, node):
    return ".".join([*name.split(".")[: -node.level], *filter(None, [node.module])])


def is_for_type_checkers(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def top_level(tree):
    for node in tree.body:
        yield from node.body if is_for_type_checkers(node) else [node]


def assigned_names(node):
    if not isinstance(node, (ast.Assign, ast.AnnAssign)):
        return []
    targets = getattr(node, "targets", None) or [node.target]
    names = [name for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def defined_names(tree):
    for node in top_level(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node.name
        yield from assigned_names(node)


def public_names():
    table = next(node.value for node in TREES["__init__"].body if isinstance(node, ast.Assign))
    pairs = ast.literal_eval(table).items()
    return [(module, name) for module, names in pairs for name in names.split()]


def test_imports_point_down_and_the_client_and_server_are_strangers():
    wrong = []
    for name, node in nodes(MODULES, ast.ImportFrom):
        if node.level and (target := target_of(name, node)):
            here, there = name.partition(".")[0], target.partition(".")[0]
            if here != there and RANKS[there] >= RANKS[here]:
                wrong.append(f"{name} imports {target}")
    assert not wrong


def test_imports_have_the_forms_that_can_be_joined():
    wrong = []
    for name, node in nodes(JOINED, ast.Import, ast.ImportFrom):
        tree = JOINED[name]
        if isinstance(node, ast.Import):
            own = any(item.name.partition(".")[0] == "minimcp" for item in node.names)
            right = not own and not (node in tree.body and any(i.asname for i in node.names))
        elif node.level:
            plain = all(item.asname is None and item.name != "*" for item in node.names)
            right = plain and target_of(name, node) in JOINED
        else:
            own = node.module.partition(".")[0] == "minimcp"
            right = not own and (node not in tree.body or node.module in LIGHT_MODULES)
        if not right:
            wrong.append(f"{name}: {ast.unparse(node)}")
    assert not wrong


def test_a_module_holds_only_its_docstring_imports_and_definitions():
    """The single file leaves out a statement unless something uses a name that it defines."""
    kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    wrong = []
    for name, tree in JOINED.items():
        first, *rest = top_level(tree)
        if not is_docstring(first):
            wrong.append(f"{name} has no docstring")
        for node in rest:
            if not (isinstance(node, kinds) or assigned_names(node)):
                wrong.append(f"{name}:{node.lineno}")
    assert not wrong


def test_each_import_of_the_accelerator_begins_an_if_block_that_can_be_dropped():
    blocks = [node for _, node in nodes(JOINED, ast.If) if not node.orelse]
    beginnings = [block.body[0] for block in blocks]
    for name, node in nodes(JOINED, ast.ImportFrom):
        if node.level and target_of(name, node) == ACCELERATOR:
            assert node in beginnings, f"{name}:{node.lineno}"


def test_the_init_of_a_layer_holds_only_a_docstring():
    assert not [path for path in PACKAGE.glob("*/**/__init__.py") if size_of(path).lines]


def test_top_level_names_are_unique():
    owners = collections.defaultdict(set)
    for name in dir(builtins):
        owners[name].add("builtins")
    for name in ("_LazyModule", "_LEFT_OUT", "__getattr__"):
        owners[name].add("the single file")
    for module, tree in JOINED.items():
        for name in defined_names(tree):
            owners[name].add(module)
        for node in top_level(tree):
            if isinstance(node, ast.Import) or isinstance(node, ast.ImportFrom) and not node.level:
                origin = getattr(node, "module", "the standard library")
                for item in node.names:
                    owners[item.name.partition(".")[0]].add(origin)
    assert not {name: modules for name, modules in owners.items() if len(modules) > 1}


def test_at_most_one_module_of_a_standard_package_is_imported_at_the_top():
    """The single file has one lazy stand-in for each name, such as `urllib`."""
    imports = [node for tree in JOINED.values() for node in tree.body if type(node) is ast.Import]
    paths = {item.name for node in imports for item in node.names}
    assert len({path.partition(".")[0] for path in paths}) == len(paths), sorted(paths)


def test_nothing_asks_where_it_is_installed():
    names = [(module, node.id) for module, node in nodes(MODULES, ast.Name)]
    names += [(module, node.name) for module, node in nodes(MODULES, ast.alias)]
    banned = ("__file__", "importlib.metadata", "importlib.resources", "pkg_resources")
    assert not [(module, name) for module, name in names if name in banned]


def test_only_the_standard_library_is_imported_as_a_module_loads():
    import importlib.util
    import sysconfig

    library = sysconfig.get_path("stdlib")
    for name, node in nodes(MODULES, ast.Import):
        for item in node.names if node in MODULES[name].body else ():
            top = item.name.partition(".")[0]
            if top not in sys.builtin_module_names:
                origin = importlib.util.find_spec(top).origin
                assert "-packages" not in origin.replace(library, ""), f"{name} imports {top}"


def test_the_stub_and_the_table_of_public_names_agree():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_bytes())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    declared = [(node.module, item.asname) for node in imports for item in node.names]
    assert sorted(declared) == sorted(public_names())


def test_each_public_name_is_defined_where_the_table_says():
    assert not [pair for pair in public_names() if pair[1] not in defined_names(JOINED[pair[0]])]


def test_no_circle_of_imports_is_large():
    """Imports for types and inside functions count too."""
    imports = collections.defaultdict(set)
    for name, node in nodes(MODULES, ast.ImportFrom):
        if node.level:
            target = target_of(name, node)
            inner = [f"{target}.{item.name}".lstrip(".") for item in node.names]
            imports[name].update([target, *inner])
    reach = {}
    for name in MODULES:
        reach[name] = set()
        waiting = set(imports[name])
        while waiting:
            reach[name] |= waiting
            waiting = {target for other in waiting for target in imports[other]} - reach[name]
    for name in MODULES:
        circle = [other for other in MODULES if other in reach[name] and name in reach[other]]
        assert len(circle) <= MAX_CIRCLE, circle


def is_private(path):
    return any(word.startswith("_") and not word.endswith("__") for word in path.split("."))


def test_nothing_private_is_taken_from_the_standard_library():
    paths = []
    modules = set()
    for name, node in nodes(TREES, ast.Import):
        paths += [(name, item.name) for item in node.names]
        modules.update(item.name.partition(".")[0] for item in node.names)
    for name, node in nodes(TREES, ast.ImportFrom):
        if not node.level:
            paths += [(name, f"{node.module}.{item.name}") for item in node.names]
    for name, node in nodes(TREES, ast.Attribute):
        if isinstance(node.value, ast.Name) and node.value.id in modules:
            paths.append((name, ast.unparse(node)))
    assert not [(name, path) for name, path in paths if is_private(path)]


def test_type_checking_comes_from_typing():
    assignments = nodes(TREES, ast.Assign, ast.AnnAssign)
    assert not [name for name, node in assignments if "TYPE_CHECKING" in assigned_names(node)]


@pytest.mark.parametrize("path", MAX_NODES)
def test_nodes(path):
    assert 0 < size_of(ROOT / path).nodes <= MAX_NODES[path]


@pytest.mark.parametrize("path", MAX_LINES)
def test_lines(path):
    assert 0 < size_of(ROOT / path).lines <= MAX_LINES[path]


@pytest.mark.parametrize("part", MAX_VENDORED_NODES)
def test_nodes_of_a_single_file(part):
    assert 0 < size_of(copy(part)).nodes <= MAX_VENDORED_NODES[part]


@pytest.mark.parametrize("folder", FOLDERS)
def test_nodes_a_line(folder):
    assert 0 < size_of(ROOT / folder).density <= MAX_NODES_A_LINE
