"""The KV cache and recurrent state of each block."""

from cluster.llamacpp.gguf import BLOCKS
from cluster.llamacpp.shape import Shape
from cluster.llamacpp.usage import Usage

CACHE_TYPES = {
    "f32": 0, "f16": 1, "bf16": 30, "q8_0": 8, "q4_0": 2, "q4_1": 3, "iq4_nl": 20, "q5_0": 6, "q5_1": 7,
}  # fmt: skip
# One block in so many attends to the whole context. Headers seldom say: llama.cpp knows it by name.
_PERIODS = {
    "gemma2": 2, "gpt-oss": 2, "gemma3n": 5, "gemma3": 6, "plamo3": 8, "afmoe": 4, "cohere2": 4,
    "cohere2moe": 4, "exaone4": 4, "exaone-moe": 4, "laguna": 4, "llama4": 4, "mellum": 4, "olmo2": 4,
    "smallthinker": 4,
}  # fmt: skip
_FULL_FIRST = {"cohere2moe", "laguna", "smallthinker"}
# These headers may name a window, which llama.cpp does not use.
_IGNORES_WINDOW = {"llama", "phi3", "phimoe", "qwen2", "qwen3", "qwen2moe", "qwen3moe", "starcoder2"}
_RECURRENT = ("ssm_", "shortconv", "time_mix")
_KEYS = {"attn_k", "attn_qkv", "attn_kv_a_mqa", "attn_q", "attn_output"}
_UNMODELLED_PARTS = ("indexer", "compress", "cross_attn", "sconv", "cca_")
_UNMODELLED = {"minimax-01", "plamo2", "dflash", "eagle3", "gemma4-assistant"}


def padded(size: int, step: int) -> int:
    return -(-size // step) * step


def streams(usage: Usage) -> int:
    return 1 if usage.is_unified else usage.sequences


def cells(usage: Usage, context: int) -> int:
    """The tokens that each stream of the cache holds."""
    if usage.is_modern:
        return padded(padded(context, 256) // streams(usage), 256)
    return padded(-(-context // streams(usage)), _cell_step(usage))


def window_cells(shape: Shape, usage: Usage, context: int) -> int:
    """The same, for a block with a sliding window."""
    full = cells(usage, context)
    reach = window(shape) * (usage.sequences if usage.is_unified else 1) + usage.ubatch
    return full if usage.swa_full else min(full, padded(reach, _cell_step(usage)))


def cache_sizes(shape: Shape, usage: Usage, context: int) -> list[int]:
    sizes = [0] * shape.blocks
    if shape.get("attention.causal") is False:
        return sizes  # An encoder keeps nothing between batches.
    full, short = cells(usage, context), window_cells(shape, usage, context)
    shared = shape.number("attention.shared_kv_layers")
    owners = 20 if shape.architecture == "gemma3n" else shape.blocks - shared
    rows = {}
    for block, parts in enumerate(shape.parts[: shape.running_blocks]):
        is_recurrent = any(part.startswith(_RECURRENT) for part in parts)
        if is_recurrent:
            sizes[block] = 4 * state_elements(shape) * usage.sequences
        # Linear attention has tensors named like attention's. Falcon-H1 really has both in a block.
        if parts & _KEYS and block < owners and (not is_recurrent or shape.architecture == "falcon-h1"):
            rows[block] = widths(shape, block)
    widest = max((values for _, values in rows.values()), default=0)
    for block, (keys, values) in rows.items():
        # Without flash attention the values are transposed, and every block gets the widest row.
        stored = values if usage.uses_flash_attention else widest
        if _is_latent(shape) and usage.is_modern:
            stored = 0  # The values are read out of the keys.
        row = _bytes(usage.key_type, keys) + _bytes(usage.value_type, stored)
        sizes[block] += row * (short if _slides(shape, block) else full) * streams(usage)
    return sizes


def state_elements(shape: Shape) -> int:
    """The size of a recurrent block's state for one sequence."""
    if head := shape.number("wkv.head_size"):
        return shape.embedding * (shape.number("token_shift_count", 2) + head)
    if length := shape.number("shortconv.l_cache"):
        return shape.embedding * (length - 1)
    history = max(0, shape.number("ssm.conv_kernel", 4) - 1)
    if head := shape.number("kda.head_dim"):
        return shape.heads * head * (3 * history + head)
    inner, state = shape.number("ssm.inner_size"), shape.number("ssm.state_size")
    return history * (inner + 2 * shape.number("ssm.group_count") * state) + state * inner


def cache_caveat(shape: Shape, usage: Usage) -> str | None:
    name, parts = shape.architecture, set().union(*shape.parts)
    for kind in (usage.key_type, usage.value_type):
        if kind not in CACHE_TYPES:
            return f"The cache type {kind} is unknown, and is counted as f16."
    if name in _UNMODELLED or any(mark in part for part in parts for mark in _UNMODELLED_PARTS):
        return f"The {name} architecture keeps a kind of cache that is not estimated."
    if any(part.startswith(_RECURRENT) for part in parts):
        if not state_elements(shape):
            return f"The header does not give the size of {name}'s recurrent state, so it is not counted."
    elif not shape.heads or not parts & _KEYS:
        return "The header does not describe the model's attention, so its KV cache is not counted."
    if window(shape) and name not in _PERIODS and shape.get("attention.sliding_window_pattern") is None:
        return f"It is not known which blocks of {name} use its sliding window, so all are counted in full."
    return None


def _cell_step(usage: Usage) -> int:
    return 256 if usage.is_modern or usage.uses_flash_attention else 32


def _bytes(kind: str, elements: int) -> int:
    count, size = BLOCKS[CACHE_TYPES.get(kind, 1)]
    return elements * size // count


def _is_latent(shape: Shape) -> bool:
    return bool(shape.number("attention.key_length_mla"))


def window(shape: Shape) -> int:
    if shape.architecture in _IGNORES_WINDOW or (shape.architecture == "exaone4" and shape.blocks != 64):
        return 0
    window = shape.number("attention.sliding_window", 4096 if shape.architecture == "gemma2" else 0)
    if shape.architecture == "llama4":
        return 0 if shape.get("attention.sliding_window") == 0 else 8192
    return 4096 if window and shape.architecture == "smallthinker" else window


def _slides(shape: Shape, block: int) -> bool:
    if not window(shape):
        return False
    key = "attention.sliding_window_pattern"
    if isinstance(shape.get(key), list):
        return bool(shape.number(key, block=block))
    period = shape.number(key, _PERIODS.get(shape.architecture, 1))
    return not period or block % period != (0 if shape.architecture in _FULL_FIRST else period - 1)


def widths(shape: Shape, block: int) -> tuple[int, int]:
    """The elements of one token's keys, and of its values."""
    heads = shape.number("attention.head_count_kv", shape.number("attention.head_count", block=block), block)
    usual = shape.embedding // shape.heads if shape.heads else 0

    def width(key: str) -> int:
        length = shape.number(key, usual)
        return heads * (shape.number(f"{key}_swa", length) if _slides(shape, block) else length)

    return width("attention.key_length"), width("attention.value_length")
