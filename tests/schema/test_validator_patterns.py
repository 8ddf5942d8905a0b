"""`pattern` means what it means in JavaScript, and never backtracks."""

import json
import random
import re
import subprocess

import pytest
from support import node, npm_path

from minimcp import compile_schema, validate


def matches(pattern, text):
    problems = validate(text, {"pattern": pattern})
    assert all(problem.startswith("expected a match") for problem in problems)
    return not problems


@pytest.mark.parametrize(
    "pattern, good, bad",
    [
        ("^a$", "a", "a\n"),
        (r"^\d\w$", "1a", "١é"),
        (r"^\s\S$", "\ufeff\x1c", "\x1c\ufeff"),
        ("^.$", "😀", "\r"),
        (r"\bé|a\b", "aé", "ab é"),
        ("^[^]$|[]", "\n", ""),
        (r"^[\w-.]+$", "a-.", "a,"),
        (r"^[^\W\d][\b]$", "a\b", "1\b"),
        (r"^\u{1F600}\uD83D\uDE00\x41\cJ\0$", "😀😀A\n\0", "😀"),
        ("^a{,2}]$", "a{,2}]", "aa]"),
        (r"^(?<year>\d{4})(?<!0000)$", "2020", "0000"),
        ("^[a-z]{2,1000000000}$", "abc", "a"),
    ],
)
def test_ecma_262_meaning(pattern, good, bad):
    assert matches(pattern, good) and not matches(pattern, bad)


@pytest.mark.parametrize("letter", "dws")
def test_a_capital_escape_is_the_complement_of_the_small_one(letter):
    characters = "".join(map(chr, [*range(0x3100), *range(0xFE00, 0x10100), 0x10FFFF]))
    small, capital = f"\\{letter}", f"\\{letter.upper()}"
    assert matches(f"^[{small}{capital}]*$", characters)
    assert not matches(f"(?={small}){capital}", characters)


@pytest.mark.parametrize(
    "pattern",
    [r"(a)\1", r"\p{L}", r"a\Z", "(?i)a", "(", "a)", "[a", "\\", "*", "a++", "a{2,1}", "[b-a]"]
    + [r"\u{110000}", r"\u{ffffffffffff}"]
    + [pytest.param("(" * 5000, id="deep"), pytest.param("a" * 20_001, id="long")],
)
def test_refused(pattern):
    with pytest.raises(ValueError, match="#/pattern"):
        compile_schema({"pattern": pattern})


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|a)*$", "a*a*a*a*b", "^(?=(a*)*$)", r"\w+$"])
def test_what_makes_backtracking_explode_gets_an_answer(pattern):
    assert not matches(pattern, "a" * 100_000 + "!")


def random_pattern(rng, depth, groups):
    def piece():
        if depth and rng.random() < 0.4:
            opener = rng.choice(groups)
            atom = f"{opener}{random_pattern(rng, depth - 1, groups)})"
            if opener not in ("(", "(?:"):
                return atom
        elif rng.random() < 0.2:
            return rng.choice(["^", "$", r"\b", r"\B"])
        else:
            atom = rng.choice(["a", "b", ".", "[^a]", r"\w", r"\W", "[a-b-]"])
        return atom + rng.choice(["", "", "", "*", "+", "?", "*?", "{2}", "{1,2}", "{2,}", "{0}"])

    options = range(rng.choice([1, 1, 2]))
    return "|".join("".join(piece() for _ in range(rng.randint(1, 3))) for _ in options)


def random_cases(groups):
    rng = random.Random(1)
    for _ in range(500):
        texts = ["".join(rng.choices("aab-", k=rng.randint(1, 6))) for _ in range(8)]
        yield random_pattern(rng, 2, groups), texts


def verdicts(pattern, texts):
    check = compile_schema({"pattern": pattern})
    return [not check(text) for text in texts]


def test_agrees_with_re_where_the_dialects_do():
    for pattern, texts in random_cases(["(", "(?:", "(?=", "(?!"]):
        assert verdicts(pattern, texts) == [bool(re.search(pattern, t)) for t in texts], pattern


SEMVER = (
    r"^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-((?:0|[1-9]\d*|\d*[a-zA-Z-][\da-zA-Z-]*)"
    r"(?:\.(?:0|[1-9]\d*|\d*[a-zA-Z-][\da-zA-Z-]*))*))?(?:\+([\da-zA-Z-]+(?:\.[\da-zA-Z-]+)*))?$"
)
SAMPLES = """a.b@example.com a..b@example.com .a@example.com 123e4567-e89b-42d3-a456-426614174000
    2024-02-29 2023-02-29 2024-02-29T23:59:01.5Z P1Y2MT3S P1W2D 10.0.0.1 10.0.0.256 ::1 aGk= aGk
    example.com -a.com +4912345678 1.2.3-rc.1+build.5 1.02.3 1.2.3-01 DE89370400440532013000"""
ASK_NODE = """
const [zod, cases, samples] = JSON.parse(require("fs").readFileSync(0, "utf8"));
const { regexes } = require(zod);
for (const each of [...Object.values(regexes), regexes.uuid(), regexes.datetime({offset: true})])
  if (each instanceof RegExp && !each.ignoreCase) cases.push([each.source, samples]);
const answers = cases.map(([p, texts]) => [p, texts, texts.map(t => RegExp(p).test(t))]);
console.log(JSON.stringify(answers));
"""


@pytest.mark.peers
def test_agrees_with_node_on_random_patterns_and_on_zods():
    cases = [*random_cases(["(", "(?=", "(?!", "(?<=", "(?<!"]), (SEMVER, SAMPLES.split())]
    question = json.dumps([str(npm_path("zod") / "v4" / "core"), cases, SAMPLES.split()])
    output = subprocess.check_output([node(), "-e", ASK_NODE], input=question.encode())
    answers = json.loads(output)
    assert len(answers) > len(cases) + 40
    for pattern, texts, expected in answers:
        assert verdicts(pattern, texts) == expected, pattern
