"""A model uses the calculator and the file server, both started from one config file.

    python -m examples.agent BASE_URL MODEL "How many lines has hello.py, times 17?"

Run it from the top of the checkout. BASE_URL is any API that speaks OpenAI's Chat Completions,
such as Ollama's http://127.0.0.1:11434/v1. Its key, if it needs one, is $MINIMCP_API_KEY.
"""

import os
import sys

from minimcp import Hub, run_tool_loop


def approve(name: str, arguments: dict) -> bool:
    print(f"calling {name!r} with {arguments!r}", file=sys.stderr)
    return True  # None of these tools can change anything.


def answer(base_url: str, model: str, question: str) -> str:
    messages = [{"role": "user", "content": question}]
    key = os.environ.get("MINIMCP_API_KEY")
    with Hub.from_config("examples/servers.json", approve=approve) as hub:
        last = run_tool_loop(hub, messages, base_url=base_url, model=model, api_key=key)[-1]
    if last["role"] != "assistant" or "finish_reason" in last:
        return "The model did not finish."
    return last["content"]


if __name__ == "__main__":
    print(answer(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
