"""What a model's header says of its shape."""

from typing import Any

from cluster.llamacpp.gguf import Model


class Shape:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.architecture = str(model["metadata"].get("general.architecture"))
        self.blocks: int = self.get("block_count", 0)
        self.trained_context: int = self.get("context_length", 0)

    def get(self, key: str, default: Any = None) -> Any:
        return self.model["metadata"].get(f"{self.architecture}.{key}", default)

    @property
    def size(self) -> int:
        return sum(self.model["tensors"].values())
