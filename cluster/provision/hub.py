"""Models named `hf:ORG/REPO`: downloaded and converted once for a user."""

import re
from pathlib import Path

from cluster.errors import BadInput
from cluster.folders import cache_folder
from cluster.progress import Progress
from cluster.provision.cache import made_once

NAME = r"\w[\w.-]*"
REFERENCE = re.compile(rf"hf:(?P<repo>{NAME}/{NAME})(?P<selector>[/:].+)?", re.ASCII)
USE_A_GGUF = "Download a GGUF of the model to the head, and set llama_model to its path."


def ensure_model(reference: str, progress: Progress) -> Path:
    """A Q8_0 GGUF of the repository that `reference` names."""
    repo = _repository(reference)

    def make(draft: Path) -> None:
        # These take a second to import, which a cached model should not pay.
        from cluster.provision import convert, download

        folder = download.description(repo, progress)
        if reason := convert.why_not(folder):  # known before the weights are downloaded
            raise BadInput(f"rpcctl cannot convert {reference}: {reason}.", USE_A_GGUF)
        if not (weights := download.weights(repo, folder.name, progress)):
            raise BadInput(f"rpcctl cannot convert {reference}: it has no safetensors weights.", USE_A_GGUF)
        try:
            convert.convert(folder, weights, draft, repo.split("/")[1], progress)
        except convert.BAD_FILES as error:
            raise BadInput(
                f"rpcctl cannot convert {reference}: its files are damaged or not as expected.",
                f"Download them again (hf download --force-download {repo}). Or: {USE_A_GGUF}",
                detail=f"{type(error).__name__}: {error}",
            ) from error
        progress.done(f"Converted {repo} to Q8_0")

    return made_once(cache_folder() / "models" / f"{repo}-Q8_0.gguf", make, repo, progress)


def _repository(reference: str) -> str:
    found = REFERENCE.fullmatch(reference)
    if not found or re.search(r"\.\.|--", found["repo"]):
        raise BadInput(
            f"{reference!r} does not name a Hugging Face repository.",
            "Write it as hf:ORG/REPO, for example hf:HuggingFaceTB/SmolLM2-135M-Instruct",
        )
    if found["selector"]:
        raise BadInput(f"rpcctl cannot yet pick a file or a quantisation, as in {reference}.", USE_A_GGUF)
    return found["repo"]
