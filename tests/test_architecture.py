import ast
from pathlib import Path

import decursus

PACKAGE = Path(decursus.__file__).parent
# A part may import only parts of earlier layers.
LAYERS = [
    {"errors", "_arrays"},
    {"_parallel", "_core"},
    {"data", "_estimator"},
    {"io", "datasets", "pathways", "phenotypes"},
    {"models", "report"},
    {"outputs", "plot"},
    {"partitions"},
    {"cli"},
]
LAYER_OF = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imports(node, inside=None):
    """Yield each part, name and enclosing function of the package's own imports."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom) and child.module.startswith("decursus"):
            for alias in child.names:
                yield f"{child.module}.{alias.name}".split(".")[1], alias.name, inside
        yield from imports(child, child.name if isinstance(child, ast.FunctionDef) else inside)


def test_imports_point_one_way_and_take_no_private_names():
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if own in ("__init__", "__main__"):
            continue
        for part, name, function in imports(ast.parse(file.read_text(encoding="utf-8"))):
            if part == own or (part, function) == ("models", "save"):
                continue
            assert LAYER_OF[part] < LAYER_OF[own], f"{file} imports {part}"
            assert not name.startswith("_"), f"{file} imports {name}"
            assert part != "_core" or own in ("pathways", "phenotypes"), file
