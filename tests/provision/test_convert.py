"""The real model. The digests come from upstream's convert_hf_to_gguf.py --outtype q8_0, at f5e6915."""

import hashlib
import os
import subprocess
import sys

import gguf
import pytest

from cluster.progress import Progress
from cluster.provision.hub import ensure_model

REFERENCE = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
UPSTREAM_TENSORS = "070f489356d606a0187a55cc7f5391580b66d37ef8b499670db058772016c30d"
# All of llama.* and tokenizer.*, but for clean_spaces: `smollm` implies it, and `gguf` has no name for it.
UPSTREAM_METADATA = "86f6a99941a912fb87c3c56164f50ce59b6aa8f0aba2abbec41be5009a0160bf"
WARM = f"""
import sys
from cluster.progress import Progress
from cluster.provision.hub import ensure_model
print(ensure_model({REFERENCE!r}, Progress()), sys.modules.keys() & {{"numpy", "gguf", "huggingface_hub"}})
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Converted afresh, so that today's converter is what is tested."""
    with pytest.MonkeyPatch.context() as patch:
        cache = tmp_path_factory.mktemp("models")
        patch.setattr("cluster.provision.hub.cache_folder", lambda: cache / "rpcctl")
        return ensure_model(REFERENCE, Progress())


def test_it_is_what_upstreams_converter_writes(model):
    reader = gguf.GGUFReader(model)
    tensors = hashlib.sha256()
    for tensor in sorted(reader.tensors, key=lambda tensor: tensor.name):
        tensors.update(f"{tensor.name} {tensor.tensor_type.name} {tensor.shape.tolist()}".encode())
        tensors.update(tensor.data.tobytes())
    assert tensors.hexdigest() == UPSTREAM_TENSORS
    metadata = [
        (key, field.types[0].name, field.contents())
        for key, field in sorted(reader.fields.items())
        if key.startswith(("llama.", "tokenizer.")) and "clean_spaces" not in key
    ]
    assert hashlib.sha256(repr(metadata).encode()).hexdigest() == UPSTREAM_METADATA


def test_a_cached_model_needs_no_network_and_no_heavy_import(model):
    environment = os.environ | {"XDG_CACHE_HOME": str(model.parents[3]), "HF_HUB_OFFLINE": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", WARM], env=environment, text=True)
        == f"{model} set()\n"
    )
