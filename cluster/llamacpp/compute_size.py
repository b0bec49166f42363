"""A margin for the compute buffers. Their real size comes from a graph that only llama.cpp can build."""

from cluster.llamacpp.cache_size import cells, state_elements
from cluster.llamacpp.shape import Shape
from cluster.llamacpp.usage import Usage

FLOAT = 4
SLACK = 1.25
FLOOR = 4 << 20


def compute_margins(shape: Shape, usage: Usage, context: int) -> tuple[int, int, int]:
    """For a device without the output layer, for the one with it, and for a CPU that holds no layer."""
    tokens, attended = min(usage.ubatch, context), cells(usage, context) if shape.heads else 0
    # Each term is the floats that one token of a batch keeps alive.
    masks = attended * (1 if not usage.uses_flash_attention else 0.5)
    if shape.get("attention.sliding_window") or shape.architecture in ("gemma2", "llama4"):
        masks *= 2
    carried = 6 * shape.embedding + masks
    carried += 3 * shape.blocks * shape.number("embedding_length_per_layer_input")
    block = max(_attention(shape, usage, attended), _feed_forward(shape), _recurrence(shape))
    states = 4 * state_elements(shape) * usage.sequences
    logits = shape.vocabulary * _outputs(usage, tokens)
    working = tokens * (carried + block) + states
    on_cpu = tokens * carried if usage.kv_offload and not usage.cpu_tensors else working
    return _margin(working), _margin(max(working, tokens * carried + logits)), _margin(on_cpu)


def projector_margin(metadata: dict[str, object]) -> int:
    """Enough for the largest image that the encoder is warmed up with."""
    shape = Shape({"paths": [], "tensors": {}, "metadata": metadata | {"general.architecture": "clip"}})
    side = shape.number("vision.image_size") // (shape.number("vision.patch_size") or 1)
    # Encoders of any resolution take more patches than their nominal size. Audio comes in 3,000 frames.
    is_fixed = shape.get("projector_type") in ("mlp", "ldp", "ldpv2", "gemma3", "idefics3", "internvl")
    sizes = [0]
    for kind, patches in (("vision", side**2 if is_fixed else max(side**2, 16384)), ("audio", 3000)):
        if width := shape.number(f"{kind}.embedding_length"):
            inner = max(shape.number(f"{kind}.feed_forward_length"), shape.number(f"{kind}.projection_dim"))
            pixels = 6 * shape.number(f"{kind}.patch_size") ** 2
            sizes.append(patches * (6 * width + 2 * inner + pixels))
    return _margin(max(sizes))


def _margin(floats: float) -> int:
    return FLOOR + int(SLACK * FLOAT * floats)


def _outputs(usage: Usage, tokens: int) -> int:
    """The old build makes room for the logits of a whole batch, the pinned one for a few a slot."""
    if usage.embeddings or not usage.is_modern:
        return tokens
    return min(tokens, usage.sequences * (17 if usage.draft_model else 1))


def _attention(shape: Shape, usage: Usage, attended: int) -> int:
    width = max(shape.embedding, shape.heads * shape.number("attention.key_length"))
    return 4 * width + (0 if usage.uses_flash_attention else attended * shape.heads)


def _feed_forward(shape: Shape) -> int:
    dense = shape.number("feed_forward_length")
    expert = shape.number("expert_feed_forward_length") or dense
    routed = shape.number("expert_used_count") * (3 * expert + 2 * shape.embedding)
    return max(3 * dense, routed + 4 * shape.number("expert_count"))


def _recurrence(shape: Shape) -> int:
    if not state_elements(shape):
        return 0
    inner = max(shape.number("ssm.inner_size"), shape.heads * shape.number("kda.head_dim"), shape.embedding)
    return 12 * (inner + shape.number("ssm.group_count") * shape.number("ssm.state_size"))
