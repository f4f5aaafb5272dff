"""Public files: from `SOCIALEXP_DATA`, from a pinned address, or from the Hugging Face Hub."""

import functools
import os
from contextlib import suppress
from pathlib import Path

from socialexp.errors import UserError
from socialexp.io.files import read_json

HUB_SECONDS = 10


@functools.cache
def manifest() -> dict[str, dict[str, str]]:
    """Return each file's address, SHA-256, licence and allowed use, by its name under `SOCIALEXP_DATA`."""
    return read_json(Path(__file__).with_name("downloads.json"))


def data_file(name: str) -> Path:
    """Return the local path of a public file such as "sotopia/agent_profiles.jsonl", fetched if needed."""
    if folder := os.environ.get("SOCIALEXP_DATA"):
        path = Path(folder) / name
        if not path.is_file():
            raise UserError(f"SOCIALEXP_DATA is set but {path} is missing. Add it, or unset SOCIALEXP_DATA.")
        return path
    return _download(name)


@functools.cache
def _download(name: str) -> Path:
    import pooch

    entry = manifest()[name]
    target = pooch.os_cache("socialexp") / name
    try:
        return Path(pooch.retrieve(entry["url"], entry["sha256"], fname=target.name, path=target.parent))
    except ValueError:
        raise UserError(f"{entry['url']} does not have its pinned SHA-256, so it was not used.") from None
    except OSError as error:
        raise UserError(
            f"Cannot download {entry['url']} ({type(error).__name__}). Fetch it on another machine, "
            f"save it as {name} in a folder, and set SOCIALEXP_DATA to that folder."
        ) from None


@functools.cache
def hub_snapshot(
    repository: str, kind: str = "model", revision: str | None = None, patterns: tuple[str, ...] = ("*",)
) -> Path | None:
    """Return the folder of a fresh download, or of a cached one if the Hub is out of reach, or else None.

    This happens once per process, so that a push to the repository cannot change its files in mid-run.
    """
    from huggingface_hub import repo_info, snapshot_download
    from huggingface_hub.utils import disable_progress_bars, httpx

    download = functools.partial(
        snapshot_download, repository, repo_type=kind, revision=revision, allow_patterns=list(patterns)
    )
    # Alone, a download waits for ever on a firewall that drops packets, and gives up if a proxy refuses.
    with suppress(OSError, ValueError, httpx.HTTPError), disable_progress_bars():
        repo_info(repository, repo_type=kind, revision=revision, timeout=HUB_SECONDS)
        return Path(download())
    with suppress(OSError, ValueError):
        return Path(download(local_files_only=True))
    return None
