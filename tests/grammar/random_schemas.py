"""Seeded schemas that use every keyword. Each is built around a value that satisfies it."""

import random

NAMES = ["a", "ab", "id", "name", "é", 'q"', "x/y", "line\\", "type", "$ref"]
TEXTS = ["", "a", "ab", "red", "naïve 😀", 'say "hi"', "two\nlines", "back\\slash"]
TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
TYPES |= {list: "array", dict: "object"}


class Maker:
    def __init__(self, seed, longest=None):
        """`longest` bounds every string and closes every container, for a model that does not know when to stop."""
        self.rng, self.longest, self.definitions = random.Random(seed), longest, {}

    def chance(self, probability):
        return self.rng.random() < probability

    def value(self, depth, kind=None):
        rng = self.rng
        kind = kind or rng.choice([*TYPES, str, list, dict, dict] if depth else list(TYPES)[:5])
        if kind is list:
            return [self.value(depth - 1) for _ in range(rng.randint(0, 3))]
        if kind is dict:
            return {name: self.value(depth - 1) for name in rng.sample(NAMES, rng.randint(0, 3))}
        choices = {bool: [True, False], int: [0, 1, 12, -7], float: [0.1, -2.5, 1.25e-7], str: TEXTS}
        return rng.choice(choices.get(kind, [None]))

    def bounds(self, value, noun):
        schema = {}
        if self.chance(0.4):
            schema["min" + noun] = self.rng.randint(0, len(value))
        if self.longest or self.chance(0.4):
            schema["max" + noun] = len(value) + self.rng.randint(0, self.longest or 2)
        return schema

    def any_of(self, values):
        return {"anyOf": [self.schema(value) for value in values]} if values else self.schema(self.value(0))

    def object(self, value):
        named = [name for name in value if self.chance(0.8)]
        others = [value[name] for name in value if name not in named]
        schema = {"properties": {name: self.schema(value[name]) for name in named}} | self.bounds(value, "Properties")
        for name in self.rng.sample(NAMES, self.rng.randint(0, 2)):
            if name not in value:
                schema["properties"][name] = self.chance(0.8) and self.schema(self.value(0))
        schema["required"] = [name for name in value if self.chance(0.6) or (self.longest and name not in named)]
        if others or (not self.longest and self.chance(0.3)):
            schema["additionalProperties"] = self.any_of(others)
            if self.longest:
                schema["maxProperties"] = len(value)
        elif self.longest or self.chance(0.5):
            schema["additionalProperties"] = False
        return schema

    def typed(self, value):
        schema = {"type": TYPES[type(value)]}
        if self.chance(0.15):
            schema["type"] = list(dict.fromkeys([schema["type"], self.rng.choice(["null", "boolean", "number"])]))
        if isinstance(value, str):
            return schema | self.bounds(value, "Length")
        if isinstance(value, list):
            return schema | self.bounds(value, "Items") | {"items": self.any_of(value)}
        return schema | self.object(value) if isinstance(value, dict) else schema

    def define(self, schema):
        name = f"d{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}

    def recursive(self, schema):
        """The schema, or arrays of it to any depth."""
        nested = {"type": "array", "maxItems": 2}
        nested["items"] = reference = self.define({"anyOf": [schema, nested]})
        return dict(reference)

    def schema(self, value):
        """Keywords beside anyOf, $ref and enum must keep their force, so they get some."""
        beside = self.typed(value) if self.chance(0.3) else {"description": "ignored"}
        way = self.rng.randrange(12)
        if way == 0:
            return beside | {"const": value}
        if way == 1:
            return beside | {"enum": [self.value(1), value, self.value(1), self.value(0)]}
        if way == 2:
            return beside | {"anyOf": [self.typed(self.value(1)), self.typed(value)]}
        if way == 3:
            return beside | self.define(self.typed(value))
        if way == 4:
            return self.recursive(self.typed(value))
        return True if way == 5 and not self.longest else self.typed(value)


def random_schema(seed, longest=None):
    maker = Maker(seed, longest)
    schema = maker.schema(maker.value(2, dict if seed % 2 else None))
    return schema if schema is True else schema | {"$defs": maker.definitions}


def random_parameters(seed):
    maker = Maker(seed)
    return maker.object(maker.value(2, dict)) | {"type": "object", "$defs": maker.definitions}


def random_branches(seed):
    maker = Maker(seed)
    branches = [maker.object(maker.value(2, dict)) for _ in range(1 + seed % 4)]
    return {"type": "object", "anyOf": branches, "$defs": maker.definitions}
