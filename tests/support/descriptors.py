"""Build omc descriptors from a few words."""

import json


def command(name, text=None, attempts=1, timeout_ms=60_000, **policy):
    return {
        "id": name,
        "kind": "command",
        "title": f"Step {name}",
        "command": text or f"echo {name} >> trace.txt",
        "timeout_ms": timeout_ms,
        "max_attempts": attempts,
        "effect_policy": policy or {"policy": "side_effect_free"},
    }


def chooser(name, *routes):
    """A command that takes these routes, one each time that it runs."""
    turn = f"$(grep -cx {name} trace.txt)"
    pick = f"$(echo {' '.join(routes)} | cut -d' ' -f{turn})"
    return command(name, f'echo {name} >> trace.txt; echo "{{\\"route\\": \\"{pick}\\"}}"')


def approval(name, prompt="Carry on?"):
    return {"id": name, "kind": "human-approval", "title": f"Gate {name}", "prompt": prompt}


def edge(words):
    """`a b` is fixed, `a b ROUTE` conditional, `a b ROUTE MAX` back, and `a b <JOIN` a fan-out."""
    source, to, *rest = words.split()
    made = {"id": ".".join(words.replace("<", "").split()), "from": source, "to": to}
    if not rest:
        return made | {"kind": "fixed"}
    if rest[0].startswith("<"):
        return made | {"kind": "fan_out", "branch_id": f"via-{to}", "owner_join_id": rest[0][1:]}
    if len(rest) == 1:
        return made | {"kind": "conditional", "route": rest[0]}
    return made | {"kind": "back_edge", "route": rest[0], "max_traversals": int(rest[1])}


def descriptor(edges, *nodes, entries=None, **fields):
    """Edges are separated by commas. Joins and plain commands need not be listed.

    The first node named is the entry, and the one that no edge leaves is the terminal.
    """
    edges = [edge(words) for words in edges.split(",") if words.strip()]
    names = [made[end] for made in edges for end in ("from", "to")] or [nodes[0]["id"]]
    known = {name: command(name) for name in names}
    for made in edges:
        if join := made.get("owner_join_id"):
            known[join] = {
                "id": join,
                "kind": "join",
                "title": f"Join {join}",
                "fan_out_node_id": made["from"],
                "input_branch_ids": [
                    other["branch_id"] for other in edges if other.get("owner_join_id") == join
                ],
            }
    sources = {made["from"] for made in edges}
    return {
        "descriptor_version": 1,
        "run_id": "trial",
        "revision_id": "r1",
        "goal": "Try it",
        "nodes": list((known | {node["id"]: node for node in nodes}).values()),
        "edges": edges,
        "entry_node_ids": entries or names[:1],
        "concurrency_limit": 1,
        "terminal_verification_node_id": next((n for n in names if n not in sources), names[-1]),
    } | fields


def save(project, data, name="descriptor.json"):
    path = project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, indent=1))
    return path
