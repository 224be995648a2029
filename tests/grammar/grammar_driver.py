"""Talks to driver.c, with a vocabulary whose tokens straddle every boundary that the grammars have."""

import json
import random
import re
import subprocess

from harness import BUILD, caps

NORMAL, CONTROL, ADDED = range(3)
REASONING, ANSWER, CALL, ARGUMENTS, CALL_END = range(5)
STOP = b"<|im_end|>"
MARKERS = {STOP: CONTROL, b"<|im_start|>": CONTROL} | dict.fromkeys(
    [b"<think>", b"</think>", b"<tool_call>", b"</tool_call>"], ADDED
)
PIECES = [
    *rb'" " " : , { } [ ] \ \" \n \u \ud83d \ude00 00 0 1 -1 . e a b ab id < > </ = true null'.split(),
    *[b" ", b"\n", b"\t", "é".encode(), "😀".encode(), b"\xe2\x82", b"\xac", b"\xed\xa0", b"\xf4\x90"],
    *[b"parameter", b"</parameter>", b"\n</parameter>\n", b"<parameter=", b"function", b"tool_call>"],
]


def usual_tokens():
    rng = random.Random(0)
    joined = {b"".join(rng.choices(PIECES, k=rng.randint(2, 3))) for _ in range(300)}
    normal = {bytes([byte]) for byte in range(256)} | set(PIECES) | joined | {b"z" * 300}
    return [*MARKERS, *sorted(normal - set(MARKERS))]


def spelling(token):
    """In the alphabet of byte-level BPE."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in token)


def weight(token):
    """Favours whatever ends something, so that random replies finish."""
    if token in (b"</think>", b"<tool_call>", b'"', b"\n</parameter>\n"):
        return 60
    return 8 if token in (STOP, b"}", b"]", b",", b">") else 1


def strict_loads(text):
    """As json.loads, but refuses repeated keys, NaN, bad UTF-8 and lone surrogates."""

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs), f"a repeated key in {text!r}"
        return dict(pairs)

    value = json.loads(text if isinstance(text, str) else text.decode(), object_pairs_hook=unique)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    return value


class Refused(Exception):
    pass


class Driver:
    def __init__(self, tokens=None):
        self.tokens = tokens or usual_tokens()
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self.pattern = re.compile(b"|".join(map(re.escape, sorted(self.tokens, key=len, reverse=True))))
        program = BUILD / "test-bin" / "grammar_driver"
        line = caps.capped(program, seconds=600)
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.send(
            [
                {"spelling": spelling(t), "kind": MARKERS.get(t, NORMAL), "weight": weight(t), "stop": t == STOP}
                for t in self.tokens
            ]
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def ask(self, runs=(), **request):
        """`schema` is a value or its text, and `tools` maps names to their schemas."""
        if not isinstance(request.get("schema", ""), str):
            request["schema"] = json.dumps(request["schema"])
        if "tools" in request:
            tools = request["tools"].items()
            request["tools"] = [{"name": n, "parameters": "" if s is None else json.dumps(s)} for n, s in tools]
        self.send(request | {"runs": list(runs)})
        answer = json.loads(self.process.stdout.readline())
        if answer["error"]:
            raise Refused(answer["error"])
        return answer["results"]

    def replies(self, seeds, **request):
        """The bytes of those random replies that finished."""
        replies = [[self.tokens[token] for token in reply] for reply in self.ask(seeds, **request)]
        return [b"".join(reply[:-1]) for reply in replies if reply[-1] == STOP]

    def allows(self, text, **request):
        """Whether a reply may be this, which must not depend on how it is cut into tokens."""
        data = text.encode() if isinstance(text, str) else text
        cuts = [self.pattern.findall(data), re.findall(rb"</think>|<\|im_\w+\|>|.", data, re.DOTALL)]
        runs = [[self.ids[token] for token in (*cut, STOP)] for cut in cuts]
        verdicts = {count == len(run) for count, run in zip(self.ask(runs, **request), runs, strict=True)}
        assert len(verdicts) == 1, data
        return verdicts.pop()

    def read(self, reply, tools):
        """The answer and the (name, arguments) that sprig_calls finds, which must not depend on how the text is cut."""
        listed = json.dumps([{"function": {"name": name, "parameters": schema}} for name, schema in tools.items()])
        readings = []
        for parts in ([reply], list(reply)):
            self.send({"tools": listed, "parts": parts})
            answer, calls = "", []
            for kind, text in json.loads(self.process.stdout.readline()):
                if kind == ANSWER:
                    answer += text
                elif kind == CALL:
                    name, arguments = text, ""
                elif kind == ARGUMENTS:
                    arguments += text
                elif kind == CALL_END:
                    calls.append((name, strict_loads(arguments)))
            readings.append((answer, calls))
        assert readings[0] == readings[1], reply
        return readings[0]
