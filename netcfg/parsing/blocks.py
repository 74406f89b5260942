"""Finds the lists of layers inside a block's node, for the checker and for `--set`."""

from trainnet.netcfg.parsing.document import Node

_LIST_KEYS = ("layers", "shortcut", "after")

Steps = tuple[str | int, ...]  # the keys and positions that lead from one node to another


def layer_lists(block: Node) -> dict[Steps, list[Node]]:
    """Return each list of layers by its place in the block, in the order that numbers them."""
    found: dict[Steps, Node] = {(k,): block.items[k] for k in _LIST_KEYS if k in block.items}
    branches = block.items.get("branches")
    if branches and isinstance(branches.value, list):
        found |= {("branches", number): branch for number, branch in enumerate(branches.value)}
    return {steps: node.value for steps, node in found.items() if isinstance(node.value, list)}
