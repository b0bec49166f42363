"""A JSON Schema of YAML inventories, for editors, made from the definitions that validation uses."""

from typing import Any

from cluster.inventory.settings import SPELLINGS, VARIABLES


def _or_empty(**schema: Any) -> dict[str, Any]:
    return {"type": ["object", "null"], **schema}


def schema() -> dict[str, Any]:
    late = [{"type": "null"}, {"type": "string", "pattern": r"\{[{%]"}]
    variables = {
        spelling: {"description": VARIABLES[name].meaning, "anyOf": [VARIABLES[name].kind.schema, *late]}
        for spelling, name in SPELLINGS.items()
    }
    group = {
        "hosts": {
            "type": ["object", "string", "null"],
            "additionalProperties": {"$ref": "#/definitions/variables"},
        },
        "children": {
            "type": ["object", "string", "null"],
            "additionalProperties": {"$ref": "#/definitions/group"},
        },
        "vars": {"$ref": "#/definitions/variables"},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rpcctl inventory",
        "type": "object",
        "additionalProperties": {"$ref": "#/definitions/group"},
        "definitions": {
            "group": _or_empty(properties=group, additionalProperties=False),
            "variables": _or_empty(properties=variables),
        },
    }
