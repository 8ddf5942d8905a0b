"""The rules of the package's layout. The single file is only right while they hold."""

import ast
import builtins
import collections
import sys

import pytest
from linecount import code_lines, folder_lines
from support import ROOT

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


def defined_names(tree):
    for node in top_level(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            for target in getattr(node, "targets", None) or [node.target]:
                for name in ast.walk(target):
                    if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                        yield name.id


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


def test_a_module_holds_only_imports_and_definitions():
    kinds = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.Expr)
    kinds += (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    found = [(name, node) for name, tree in JOINED.items() for node in top_level(tree)]
    assert not [f"{name}:{node.lineno}" for name, node in found if not isinstance(node, kinds)]


def test_the_init_of_a_layer_holds_only_a_docstring():
    assert not [path for path in PACKAGE.glob("*/**/__init__.py") if code_lines(path)]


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
                for item in node.names:
                    owners[item.name.partition(".")[0]].add("the standard library")
    shared = {name: modules for name, modules in owners.items() if len(modules) > 1}
    assert not {name: shared[name] for name in shared.keys() - {"TYPE_CHECKING", "__all__"}}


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


@pytest.mark.parametrize(
    "count, path, limit",
    [(folder_lines, "minimcp/core", 370), (code_lines, "examples/core_only.py", 25)],
)
def test_the_core_stays_small(count, path, limit):
    assert 0 < count(ROOT / path) <= limit
