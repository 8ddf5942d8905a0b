"""Wraps a REST API, and turns each way that it fails into an error that a model can act on.

    python weather.py BASE_URL

The API answers GET /weather?city=NAME with {"celsius": 21.5, "sky": "clear"}, or with 404.
"""

import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from typing import Literal

from minimcp import MCPServer, ToolError

API = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
server = MCPServer("weather")

Unit = Literal["celsius", "fahrenheit", "kelvin"]
SCALES = {"celsius": (1, 273.15), "fahrenheit": (5 / 9, 459.67), "kelvin": (1, 0)}


# The text of a ToolError reaches the model. That of any other exception stays in the log.
class UnknownCity(ToolError):
    pass


class ServiceUnavailable(ToolError):
    pass


@dataclass
class Weather:
    city: str
    temperature: float
    unit: Unit
    sky: str


@server.tool()
def convert(value: float, source: Unit, target: Unit) -> float:
    """Convert a temperature from one unit to another."""
    size, offset = SCALES[source]
    kelvin = (value + offset) * size
    if kelvin < 0:
        raise ToolError(f"{value} {source} is below absolute zero")
    size, offset = SCALES[target]
    return round(kelvin / size - offset, 2)


@server.tool(annotations={"read_only_hint": True, "open_world_hint": True})
def get_weather(city: str, unit: Unit = "celsius") -> Weather:
    """The weather now.

    Args:
        city: Its name in English, such as "Vienna".
        unit: The unit of the temperature.
    """
    url = f"{API}/weather?{urllib.parse.urlencode({'city': city})}"
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            report = json.load(response)
        return Weather(city, convert(report["celsius"], "celsius", unit), unit, report["sky"])
    except urllib.error.HTTPError as error:
        if error.code == 404:
            raise UnknownCity(f"No city is called {city!r}. Check the spelling.") from None
        raise ServiceUnavailable(f"The service answered {error.code}. Try later.") from None
    except OSError:
        raise ServiceUnavailable("The service cannot be reached. Try later.") from None
    except (ValueError, LookupError, TypeError):
        raise ServiceUnavailable("The service sent something other than a report.") from None


if __name__ == "__main__":
    server.run()
