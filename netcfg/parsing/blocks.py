"""Finds the lists of layers inside a block's node, for the checker and for `--set`."""

from trainnet.netcfg.parsing.document import Node

LIST_KEYS = ("layers", "shortcut", "after")

Steps = tuple[str | int, ...]  # the keys and positions that lead from one node to another


def layer_lists(block: Node) -> dict[Steps, list[Node]]:
    """Return each list of layers by its place in the block, in the order that numbers them."""
    found: dict[Steps, Node] = {(key,): block.items[key] for key in LIST_KEYS if key in block.items}
    return {steps: node.value for steps, node in found.items() if isinstance(node.value, list)}
