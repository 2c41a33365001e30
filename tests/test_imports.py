from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """import-linter compares siblings, so it misses a cycle through a package's `__init__`."""
    graph = grimp.build_graph("piton", cache_dir=None)
    imports = {one: graph.find_modules_directly_imported_by(one) for one in graph.modules}
    # A cycle raises CycleError, which names its modules.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
