# Builds of llama.cpp with known faults. `#N` is an issue or pull request of ggml-org/llama.cpp.
#
# builds    the first and the last build that has the fault
# commits   commits that have it, for builds that do not know their number
# env       variables that must all be on for it to show
# parallel  the fewest slots with which it shows

# For a build with no number: every build of this protocol major is older than the one given.
# The bounds are generous, so a fault is named only where all such builds have it.
protocols: {1: 6000, 2: 7000, 3: 9100}

faults:
  - builds: [0, 3560]
    what: is reported to let anyone who reaches a worker's port write to its memory and run code
    source: CVE-2024-42479
    fix: Set llama_version to b11000 or later.
  - builds: [3878, 3906]
    what: is reported to crash the head and CUDA workers
    source: "#9850"
    fix: Set llama_version to b11000 or later.
  - builds: [4907, 4907]
    commits: [7dfad387]
    what: is reported to crash on loading any model over RPC
    source: "#12465"
    fix: Set llama_version to b11000 or later.
  - commits: ["9008328", 89d1029, 8ad7b3e]
    env: [LLAMA_SET_ROWS]
    parallel: 2
    what: is reported to leak conversations into each other with LLAMA_SET_ROWS=1 and several slots
    source: user reports of July 2025, in which cbc68be was good
    fix: Unset LLAMA_SET_ROWS, use one slot, or set llama_version to b11000 or later.
  - builds: [0, 8491]
    what: is reported to let anyone who reaches a worker's port run code
    source: "CVE-2026-34159, #20908"
    fix: Set llama_version to b11000 or later.
  - builds: [8492, 8551]
    what: is reported to crash when a model is split over several workers
    source: "#21006, #21030"
    fix: Set llama_version to b11000 or later.
  - builds: [9033, 9033]
    commits: [bf76ac77]
    what: is reported to lack --rpc when its backends are loaded as libraries
    source: "#22721"
    fix: Set llama_version to b11000 or later.
  - builds: [0, 10984]
    what: is reported to fill a worker's tensor cache with activations, without bound
    source: "#28789"
    fix: Turn the tensor cache off, or set llama_version to b11000 or later.
  - builds: [0, 10999]
    what: is reported to use freed memory in the worker
    source: "#24292"
    fix: Set llama_version to b11000 or later.
