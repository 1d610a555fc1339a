"""The name under which the store keeps a history of results."""

from typing import NamedTuple

_OF_ASSET = "asset "


class Slot(NamedTuple):
    """What has a latest result: a node, or one window of it."""

    node: str
    window: str | None = None

    @classmethod
    def of_writes(cls, sink: str) -> "Slot":
        """Its latest result has a new version whenever any window of the sink is written."""
        return cls(sink, "writes")

    @classmethod
    def of_asset(cls, key: str, partition: str | None = None) -> "Slot":
        """For one of the user's own Dagster assets. No node has a space in its name."""
        return cls(_OF_ASSET + key, partition)

    @property
    def is_of_asset(self) -> bool:
        return self.node.startswith(_OF_ASSET)

    @property
    def label(self) -> str:
        """The name of its node, or the key of its asset."""
        return self.node.removeprefix(_OF_ASSET)
