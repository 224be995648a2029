"""The Jinja language against Jinja2, and the limits on it."""

import random
import struct
from pathlib import Path

import pytest
from text_driver import JINJA, ROUNDS, Refused

VARIABLES = {
    "messages": [],
    "n": 5,
    "s": " Héllo wORLD-o'er\u3000ΟΔΟΣ 🙏\n",
    "l": [3, 1, 2],
    "d": {"b": [1.0, None], "items": "é", "A": {"big": 2**80, "yes": True}},
    "people": [{"name": "Al", "age": 40, "pet": "cat"}, {"name": "Bo", "age": 20}],
}
CASES = (Path(__file__).parent / "jinja_cases.txt").read_text().splitlines()


def compare(text, source, variables=VARIABLES):
    try:
        expected = JINJA.from_string(source).render(**variables)
    except Exception:
        with pytest.raises(Refused, match="^chat template"):
            text.render(source, variables)
        return False
    assert text.render(source, variables)["text"] == expected, repr(source)
    return True


@pytest.mark.parametrize("line", range(len(CASES)), ids=lambda line: f"line {line + 1}")
def test_cases(tiny, line):
    """The file has templates that render and then, from `nothing.a` on, templates that fail."""
    assert compare(tiny, CASES[line]) == (line < CASES.index("{{ nothing.a }}"))


def test_white_space_control(tiny):
    def piece(rng):
        left, right = rng.choices(["", "", "-", "+"], k=2)
        tags = [f"{{%{left} set x = 1 {right}%}}", f"{{#{left} c {right}#}}", f"{{{{{left} n {right.strip('+')}}}}}"]
        tags.append(f"{{%{left} raw {right.strip('+')}%}}\n r\n {{%{left} endraw {right}%}}")
        return rng.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\r", "\xa0", "a"])

    for seed in range(1000 * ROUNDS):
        rng = random.Random(seed)
        assert compare(tiny, "".join(piece(rng) for _ in range(rng.randint(0, 10))))


def test_floats_print_as_python_does(tiny):
    rng = random.Random(1)
    floats = [struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))[0] for _ in range(2000)]
    floats += [2.0**e for e in range(-1074, 1024)] + [-1.5 * 10.0**e for e in range(-8, 24)]
    assert compare(tiny, "{{ x }}", {"messages": [], "x": floats})


def test_a_large_mapping(tiny):
    variables = {"messages": [], "x": {f"k{i}": i for i in range(50_000)}}
    assert compare(tiny, "{{ x.k49999 }} {{ 'k' in x }} {{ x == dict(x) }} {{ x | length }}", variables)


def test_damaged_templates_are_answered(tiny):
    """Each gives a prompt or one line that says why not."""
    for seed in range(2000 * ROUNDS):
        rng = random.Random(seed)
        source, other = rng.choices(CASES, k=2)
        cut, start = rng.randrange(len(source)), rng.randrange(len(other))
        source = source[:cut] + other[start : start + rng.randint(0, 4)] + source[cut + rng.choice([0, 1, 3, 999]) :]
        try:
            assert "text" in tiny.render(source, VARIABLES)
        except Refused as refusal:
            assert str(refusal).startswith("chat template"), f"seed {seed}"


REFUSALS = {
    "line 2: the tag 'include' is not supported": "\n{% include 'other' %}",
    "line 3: the filter 'wordwrap' is not supported": "\r\n\r\n{{ s | wordwrap }}",
    "line 2: the test 'escaped' is not supported": "{% if 1 %}\n{{ s is escaped }}{% endif %}",
    "line 2: the method 'zfill' is not supported": "{# \n #}{{ s.zfill(3) }}",
    "line 1: the function 'cycler' is not supported": "{{ cycler(1) }}",
    "line 2: 'absent' is undefined": "{{ n ~\n d.absent.x }}",
    "'recursive' loops": "{% for x in l recursive %}{% endfor %}",
    "past 64 bits": "{{ 2 ** 64 }}",
    "too many steps": "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
    "longer than 64 MiB|too much memory": "{{ ('x' * 9999) * 99999 }}",
    "too much memory": "{{ [0] * 10 ** 12 }}",
    "more than 100000 items": "{{ range(10 ** 9) }}",
    "longer than 1 MiB": "x" * 2**21,
    "a prompt of over 4 MiB": "{{ 'x' * 5000000 }}",
    "more than 32 arguments": "{{ dict(" + "1, " * 33 + ") }}",
    "a name is longer": "{{ " + "x" * 300 + " }}",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals(tiny, cause):
    with pytest.raises(Refused, match=cause):
        tiny.render(REFUSALS[cause], VARIABLES)


@pytest.mark.parametrize(
    "source",
    [
        "{{ " + "(" * 9999 + ")" * 9999,
        "{{ " + "-" * 9999,
        "{{ " + "not " * 9999,
        "{{ 1" + " + 1" * 9999 + " }}",
        "{{ 1" + " | abs" * 9999 + " }}",
        "{% if 1 %}" * 9999,
        "{% set " + "(" * 9999 + ")" * 9999 + " %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% set n = namespace(x=0) %}{% for i in range(9999) %}{% set n.x = [n.x] %}{% endfor %}{{ n.x }}",
    ],
    ids=lambda source: source[:16],
)
def test_nesting_is_bounded(tiny, source):
    with pytest.raises(Refused, match="nested too deeply"):
        tiny.render(source + " 1 }}" * (not source.endswith("}")), VARIABLES)


def test_the_sizes_of_a_conversation_and_a_string(tiny):
    with pytest.raises(Refused, match="longer than 32 MiB"):
        tiny.render("", " " * (2**25 + 1))
    with pytest.raises(Refused, match="makes a text longer than 64 MiB"):
        tiny.render("{{ x ~ x ~ x ~ x }}", {"messages": [], "x": "x" * (2**24 + 1)})
