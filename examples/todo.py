"""A to-do list in SQLite, with tools, a resource and a prompt.

python todo.py [FILE.db]  # stdio; without a file the list is kept in memory
minimcp run todo.py [FILE.db] --transport http
"""

import sqlite3
import sys
from dataclasses import dataclass
from typing import Literal

from minimcp import MCPServer, ToolError

# A connection belongs to the thread that opened it. With serial=True the handlers run on that
# thread, one at a time, however many calls arrive at once.
server = MCPServer("todo", serial=True)
db = sqlite3.connect(sys.argv[1] if len(sys.argv) > 1 else ":memory:", isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, title TEXT, status TEXT)")

Status = Literal["open", "done"]


@dataclass
class Task:
    id: int
    title: str
    status: Status


@server.tool()
def add_task(title: str) -> Task:
    """Add a task to the list."""
    row = db.execute("INSERT INTO tasks (title, status) VALUES (?, 'open')", (title,))
    server.notify_resource_updated("todo://open")
    return Task(row.lastrowid, title, "open")


@server.tool()
def finish_task(id: int) -> str:
    """Mark an open task as done."""
    change = "UPDATE tasks SET status = 'done' WHERE id = ? AND status = 'open'"
    if not db.execute(change, (str(id),)).rowcount:  # As text, any size of number will do.
        raise ToolError(f"There is no open task {id}")
    server.notify_resource_updated("todo://open")
    server.notify_resource_updated("todo://done")
    return f"Task {id} is done"


@server.tool()
def list_tasks(status: Status = "open") -> list[Task]:
    """The tasks, oldest first."""
    rows = db.execute("SELECT id, title, status FROM tasks WHERE status = ? ORDER BY id", (status,))
    return [Task(*row) for row in rows]


@server.resource("todo://{status}", mime_type="text/markdown")
def tasks(status: Status) -> str:
    """The open or the done tasks, as a list."""
    return "\n".join(f"- #{task.id} {task.title}" for task in list_tasks(status))


@server.prompt()
def plan_day(hours: int = 8) -> str:
    """Ask for a plan of the open tasks."""
    return f"I have {hours} hours. Which of these should I do, and in what order?\n{tasks('open')}"


if __name__ == "__main__":
    server.run()
