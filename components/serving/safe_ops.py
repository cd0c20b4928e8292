"""Refuses a SavedModel that does more than score, since loading one runs its graph."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python import ops

from fscd.components.io import store
from fscd.components.release.bundles import GRAPH
from fscd.schemas.errors import InputError, listing

_FAMILIES = ("array", "bitwise", "linalg", "math", "nn", "ragged_array", "ragged_conversion",
             "ragged_math", "special_math", "string")  # fmt: skip
_SCORING = {
    *(name for family in _FAMILIES for name in vars(getattr(ops, f"gen_{family}_ops"))),
    *("NoOp", "Assert", "If", "StatelessIf", "While", "StatelessWhile"),
    *(
        "PartitionedCall",
        "StatefulPartitionedCall",
        "ParseExampleV2",
        "SparseToDense",
        "StringToNumber",
    ),
    *("VarHandleOp", "ReadVariableOp", "AssignVariableOp", "DisableCopyOnRead", "ResourceGather"),
    *("HashTableV2", "LookupTableFindV2", "LookupTableImportV2"),
    *(name for name in vars(ops.gen_list_ops) if "TensorList" in name),
} - {"ImmutableConst"}  # It reads a file.
_CHECKPOINTS = {"SaveV2", "MergeV2Checkpoints", "ShardedFilename", "RestoreV2"}
"""Every SavedModel has a function that saves it and one that restores it. Neither is run here."""


def check(folder: str) -> None:
    try:
        graphs = SavedModel.FromString(store.read(f"{folder}/{GRAPH}")).meta_graphs
    except DecodeError:
        graphs = []
    if len(graphs) != 1 or not graphs[0].object_graph_def.nodes:
        raise InputError(f"{folder}/{GRAPH} is damaged, or fscd didn't write it.")
    graph = graphs[0].graph_def
    functions = {function.signature.name: function.node_def for function in graph.library.function}
    # Python's loader can run the model's own functions, and whatever any function calls.
    runnable = {*graphs[0].object_graph_def.concrete_functions}
    runnable.update(name for nodes in functions.values() for name in _callees(nodes))
    odd = {node.op for node in graph.node}
    for name, nodes in functions.items():
        odd |= {node.op for node in nodes} - (set() if name in runnable else _CHECKPOINTS)
    if odd := odd - _SCORING:
        raise InputError(
            f"{folder} was not loaded, since its graph has {listing(sorted(odd))}, which scoring "
            "has no use for."
        )


def _callees(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        for attribute in node.attr.values():
            yield from (function.name for function in [attribute.func, *attribute.list.func])
