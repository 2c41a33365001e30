"""The JSON Schema of the graph file, for editors and for agents that write graphs.

It describes each value's form. The rules between values, such as needs that exist and form no
cycle, are for `piton validate`.
"""

import re
from itertools import combinations

from piton.formats.native.forms import TEXT, Schema, either, schema_of
from piton.formats.native.keys import GRAPH, KINDS, NODE
from piton.graph.model import RESERVED_IN_IDS
from piton.graph.validate.nodes import LONGEST_ID


def schema() -> Schema:
    graph = schema_of(GRAPH, "nodes")
    graph["properties"]["nodes"] |= {
        "type": "object",
        "minProperties": 1,
        "propertyNames": {
            "pattern": f"^[^{''.join(map(_escaped, RESERVED_IN_IDS))}]+$",
            "maxLength": LONGEST_ID,
        },
        "additionalProperties": either(TEXT.schema, {"$ref": "#/$defs/node"}),
    }
    graph["properties"]["$schema"] = {"type": "string"}
    two_kinds = {"anyOf": [{"required": list(pair)} for pair in combinations(KINDS, 2)]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Piton graph",
        **graph,
        "patternProperties": {"^x-": {"description": "Ignored. A place for YAML anchors"}},
        "$defs": {"node": schema_of(NODE) | {"not": two_kinds}},
    }


def _escaped(character: str) -> str:
    """JSON Schema's patterns refuse an escape that is not needed."""
    return re.sub(r"[][\\^-]", r"\\\g<0>", character)
