"""The tables of the graph file's reference, made from the declarations of kinds and fields."""

from piton.formats.native.keys import GRAPH, REPAIR, keys_of
from piton.graph import model
from piton.graph.fields import SECTIONS, declared
from piton.graph.kinds import ALL, KINDS, WORK

_RECORDS = {
    "input-keys": model.Input,
    "back-keys": model.Back,
    "criterion-keys": model.Criterion,
    "limits-keys": model.Limits,
    "workspace-keys": model.Workspace,
    "brief-keys": model.Brief,
}
_FLAGS = {
    "These fields may hold `${{ }}`, though never in shell text": lambda field: field.template,
    "An edit to one of these does not rerun a node that has passed": lambda f: not f.fingerprint,
    "These cannot be given under `defaults`": lambda field: not field.in_defaults,
}


def tables():
    kinds = [(f"`{kind}`", traits.about, traits.passes) for kind, traits in KINDS.items()]
    outer = [field.key for field in declared(model.Graph).values() if field.outer_only]
    return {
        "graph-keys": _keys(GRAPH, model.Graph)
        + f"\n\nThese keys have no effect in an inner graph: {_listed(outer)}.",
        "kinds": _table(("Kind", "Body", "Passes when"), kinds),
        "node-fields": "\n\n".join(_node_fields()),
        "repair-keys": _keys(REPAIR, model.Repair),
        **{name: _keys(keys_of(cls), cls) for name, cls in _RECORDS.items()},
    }


def _node_fields():
    yield f"In the column Kinds, *work* stands for {_listed(WORK)}."
    for section in SECTIONS:
        rows = [
            (f"`{key}`", each.form.label, _kinds(each.name), _meaning(each, model.Node))
            for key, each in keys_of(model.Node, section).items()
        ]
        yield f"### {section}\n\n" + _table(("Field", "Value", "Kinds", "Meaning"), rows)
    yield "### Templates, edits and defaults"
    yield "\n".join(
        f"- {sentence}: {_listed(f.key for f in model.NODE_FIELDS.values() if has_flag(f))}."
        for sentence, has_flag in _FLAGS.items()
    )


def _keys(keys, cls):
    rows = [(f"`{key}`", each.form.label, _meaning(each, cls)) for key, each in keys.items()]
    return _table(("Key", "Value", "Meaning"), rows)


def _meaning(key, cls):
    """Its description, and its default unless that is empty or the description gives it."""
    defaults = zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False)
    default = dict(defaults).get(key.name)
    if default and isinstance(default, str | int) and "Default:" not in key.about:
        return f"{key.about}. Default: `{default}`"
    return key.about


def _kinds(name):
    fits = model.NODE_FIELDS[name].fits
    if len(fits) < len(WORK) - 1:
        return _listed(fits)
    if not set(fits) - set(WORK):
        group, members = "work", WORK
    elif set(fits) > set(WORK) and len(fits) < len(ALL) - 1:
        return f"work, {_listed(kind for kind in fits if kind not in WORK)}"
    else:
        group, members = "all", ALL
    missing = _listed(kind for kind in members if kind not in fits)
    return f"{group} except {missing}" if missing else group


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def _table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])
