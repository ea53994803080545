"""Waiting work whose owners take turns, however much each has waiting."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
# Owners, within them their parts, and last the items. The order of a dict is the order of turns.
_Tree: TypeAlias = dict[Any, "_Tree"]


class Turns(Generic[T]):
    """Plain data: its user supplies the locking."""

    def __init__(self, owners_of: Callable[[T], tuple[Hashable, ...]]) -> None:
        """`owners_of` gives an item's owner, and then any parts that share that owner's turns."""
        self._owners_of = owners_of
        self._tree: _Tree = {}
        self._items: set[T] = set()

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: T) -> None:
        self._items.add(item)
        branch = self._tree
        for key in (*self._owners_of(item), item):
            branch = branch.setdefault(key, {})

    def heads(self) -> list[T]:
        """Each owner's next item, in the order of their turns."""
        return [_first_item(branch) for branch in self._tree.values()]

    def remove(self, item: T) -> None:
        """Sends the item's owners to the back, even if the item was removed before."""
        self._items.discard(item)
        _remove(self._tree, *self._owners_of(item), item)

    def drain(self) -> list[T]:
        items, self._items, self._tree = list(self._items), set(), {}
        return items


def _first_item(branch: _Tree) -> Any:
    key, below = next(iter(branch.items()))
    return _first_item(below) if below else key


def _remove(branch: _Tree, key: object, *further: object) -> None:
    if below := branch.pop(key, None):
        _remove(below, *further)
        if below:
            branch[key] = below
