"""Tools on demand: a model is offered one tool that finds the others, and one that runs them."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterable

from ..client.results import ToolInfo
from ..wire.codec import dumps

ON_DEMAND_NAMES = ("search_tools", "call_tool")


def on_demand_tools(servers: Iterable[str]) -> list[ToolInfo]:
    def offer(name: str, purpose: str, /, **parameters: str) -> ToolInfo:
        return ToolInfo(
            name=name,
            description=f"{purpose} The tools come from: {', '.join(servers)}.",
            input_schema={
                "type": "object",
                "properties": {key: {"type": kind} for key, kind in parameters.items()},
                "required": list(parameters),
            },
        )

    return [
        offer("search_tools", "Find tools by keywords.", query="string"),
        offer(
            "call_tool", "Run a tool that search_tools found.", name="string", arguments="object"
        ),
    ]


def search_tools(query: str, tools: dict[str, ToolInfo]) -> str:
    """A word counts for more if few tools have it, and if it is in a tool's name."""
    texts = {
        name: f"{tool['server']} {name} {tool.description or ''}".lower()
        for name, tool in tools.items()
    }
    scores: collections.Counter[str] = collections.Counter()
    if query in tools:
        scores[query] = 1000
    for word in re.findall(r"[^\W_]+", query[:1000].lower()):
        stem = re.sub("(?<=...)(ies|es|s|ing|ed)$", "", word)
        matches = [name for name in texts if stem in texts[name]]
        for name in matches:
            rarity = math.log(1 + len(tools) / len(matches))
            weight = 30 if len(stem) > 2 and stem in name.lower() else 10
            scores[name] += round(weight * rarity)
    if not scores:
        return 'No tool matches. Try other words as the "query".'
    best = [
        {key: tools[name].get(key) for key in ("name", "description", "inputSchema")}
        for name, _ in scores.most_common(8)
    ]
    return dumps(best)
