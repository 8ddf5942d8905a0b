"""Arithmetic without `eval`: the text is parsed, and only what is listed here is carried out."""

import ast
import math
import operator

from minimcp import MCPServer, ToolError

server = MCPServer("calculator")

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS = {"abs": abs, "sqrt": math.sqrt, "log": math.log, "sin": math.sin, "cos": math.cos}
CONSTANTS = {"pi": math.pi, "e": math.e}


def evaluate(node: ast.AST):
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        value = node.value
    elif isinstance(node, ast.Name) and node.id in CONSTANTS:
        value = CONSTANTS[node.id]
    elif isinstance(node, ast.UnaryOp) and type(node.op) in OPERATORS:
        value = OPERATORS[type(node.op)](evaluate(node.operand))
    elif isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
        left, right = evaluate(node.left), evaluate(node.right)
        if isinstance(node.op, ast.Pow):
            math.pow(left, right)  # It overflows at once, where 9**9**9 would run for minutes.
        value = OPERATORS[type(node.op)](left, right)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in FUNCTIONS and not node.keywords:
        value = FUNCTIONS[ast.unparse(node.func)](*map(evaluate, node.args))
    else:
        raise ValueError(f"{ast.unparse(node)} is not arithmetic")
    if not math.isfinite(value):
        raise OverflowError
    return value


@server.tool(annotations={"read_only_hint": True})
def calculate(expression: str) -> str:
    """Work out numbers joined by + - * / // % **, with pi, e, abs, sqrt, log, sin and cos."""
    if len(expression) > 500:
        raise ToolError("The expression is longer than 500 characters")
    try:
        return str(evaluate(ast.parse(expression.strip(), mode="eval").body))
    except OverflowError:
        raise ToolError("The number is too large") from None
    except (SyntaxError, ValueError, TypeError, ZeroDivisionError, RecursionError) as error:
        raise ToolError(f"Cannot calculate that: {error}") from None


if __name__ == "__main__":
    server.run()
