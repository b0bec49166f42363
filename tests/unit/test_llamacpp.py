import socket
import threading

import pytest

from cluster.llamacpp import handshake, messages, output


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("version: 10216 (876a43211)", (10216, "876a43211")),
        (
            "ggml_cuda_init: found 1 CUDA devices:\nversion: 1.0.0-dev (build 1, commit f5e6915)",
            (None, "f5e6915"),
        ),
        ("version: 1.2.0 (build 11020, commit 0a1b2c3d4)", (11020, "0a1b2c3d4")),
        ("version: 0 (unknown)", (None, None)),
        ("Segmentation fault", (None, None)),
    ],
)
def test_versions(text, expected):
    assert output.version(text) == expected


def test_a_dirty_tree_is_the_same_commit():
    assert output.commit("f5e6915-dirty\n") == "f5e6915"


def test_devices_with_brackets_in_their_names():
    listing = "available devices:\n  Vulkan0: AMD Radeon (RADV NAVI21) (16368 MiB, 16000 MiB free)\n"
    assert output.devices(listing) == [
        {
            "name": "Vulkan0",
            "description": "AMD Radeon (RADV NAVI21)",
            "total": 16368 << 20,
            "free": 16000 << 20,
        }
    ]


def test_buffers_are_matched_by_endpoint_since_all_are_labelled_rpc0():
    log = """
    0.1 I load_tensors: offloaded 31/31 layers to GPU
    0.1 I load_tensors: RPC0[10.0.0.2:50052] model buffer size =    53.00 MiB
    0.1 I load_tensors: RPC0[10.0.0.3:50052] model buffer size =    82.00 MiB
    llama_kv_cache: RPC[10.0.0.3:50052] KV buffer size =    11.00 MiB
    llama_kv_cache: RPC[10.0.0.3:50052] KV buffer size =     1.00 MiB
    """
    load = output.load(log)
    assert load["offloaded"] == 31
    assert load["buffers"] == {
        "10.0.0.2:50052": {"model": 53 << 20},
        "10.0.0.3:50052": {"model": 82 << 20, "KV": 12 << 20},
    }


def test_the_cause_is_shown_and_not_its_consequence():
    log = (
        "Accepted client connection\nloading\ncudaMalloc failed: out of memory\nRemote RPC "
        "server crashed\n#0 0x7f in abort\n"
    )
    assert messages.explain(log).cause == "its share does not fit in its memory"
    assert messages.excerpt(log) == "cudaMalloc failed: out of memory\nRemote RPC server crashed"


@pytest.mark.parametrize(
    "reply", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", bytes([1, 0, 0, 0, 0, 0, 0, 0, 9]), b"\x03"]
)
def test_other_servers_are_not_taken_for_workers(reply):
    def serve():
        for _ in handshake.HELLO_SIZES:
            with listener.accept()[0] as connection:
                connection.recv(100)
                connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(handshake.NotAWorker):
            handshake.greet(*listener.getsockname(), 30)
