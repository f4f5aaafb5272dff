"""Where a model's files are, and what they hold, found without loading or downloading its weights."""

import functools
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.io.downloads import hub_snapshot
from socialexp.io.files import read_json, write_text
from socialexp.io.hashing import digest, path_digest

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
SMALL_FILES = ("*.json", "*.jinja", "merges.txt", "tokenizer.model")

_EMBEDDINGS = re.compile(r"\.(embed_tokens|embed_in|embeddings?|\w+_embeddings|wte)(\.base_layer)?\.weight$")


class Unavailable(UserError):
    """The hub did not give a model's files, and none are cached."""


@dataclass(frozen=True)
class Source:
    """A folder of the user's, or one commit of a hub repository."""

    name: str
    """The hub id, or the path."""
    folder: Path
    """The local folder. For a hub repository it holds the small files, and perhaps not yet the weights."""
    revision: str | None = None

    def identity(self) -> str:
        if self.revision:
            return f"{self.name}@{self.revision}"
        files = [file for pattern in (*SMALL_FILES, "*.safetensors") for file in self.folder.glob(pattern)]
        return digest({file.name: path_digest(file) for file in files})


@dataclass(frozen=True)
class Weights:
    """Where a model's base weights, optional adapter and tokenizer are."""

    base: Source
    adapter: Source | None
    tokenizer: Source

    def identity(self) -> list[str]:
        return [source.identity() for source in dict.fromkeys((self.base, self.adapter)) if source]

    def config(self) -> dict[str, Any]:
        return read_json(self.base.folder / "config.json")

    def generation_config(self) -> dict[str, Any]:
        path = self.base.folder / "generation_config.json"
        return read_json(path) if path.is_file() else self.config()

    def chat_template(self) -> str:
        """Return the text of the chat template, which is empty if there is none."""
        if (path := self.tokenizer.folder / "chat_template.jinja").is_file():
            return path.read_text(encoding="utf-8")
        path = path.with_name("tokenizer_config.json")
        found = read_json(path).get("chat_template") if path.is_file() else None
        if isinstance(found, list):
            return next((each["template"] for each in found if each["name"] == "default"), "")
        return found or ""

    def adapter_embeddings(self) -> str | None:
        """Return the name of the embedding matrix in the adapter's file. One that adds tokens has it."""
        shapes = _shapes(self.adapter.folder / ADAPTER_WEIGHTS) if self.adapter else {}
        return next((name for name in sorted(shapes) if _EMBEDDINGS.search(name)), None)

    def leaves_base_alone(self) -> bool:
        """Return whether the adapter holds only LoRA's own matrices, and no tensor of the base model."""
        shapes = _shapes(self.adapter.folder / ADAPTER_WEIGHTS) if self.adapter else {}
        return all(".lora_" in name for name in shapes)

    def unembedded_tokens(self, vocabulary: int) -> list[str]:
        """Return the tokens that an adapter's tokenizer adds and a prompt can hold, but no weights embed."""
        path = self.tokenizer.folder / "tokenizer.json"
        if self.tokenizer == self.base or self.adapter_embeddings() or not path.is_file():
            return []
        template = self.chat_template()
        return [
            token["content"]
            for token in json.loads(path.read_bytes()).get("added_tokens", ())
            if token["id"] >= vocabulary and (not token["special"] or token["content"] in template)
        ]

    def after(self, stage_folder: Path) -> "Weights":
        """Return the weights that the training stage in `stage_folder` produced, starting from these."""
        if (stage_folder / "adapter").is_dir():
            return replace(self, adapter=_folder(stage_folder / "adapter"))
        return replace(self, base=_folder(stage_folder / "model"), adapter=None)


def locate(name: str, revision: str | None = None, base: Source | None = None) -> Weights:
    """Find the files of a hub id, a model folder, a PEFT adapter folder or a trained run's folder.

    An adapter names its base model, unless `base` says where that is now.
    """
    source = _source(name, revision)
    if not (source.folder / ADAPTER_CONFIG).is_file():
        return Weights(_model(source), None, source)
    if not (source.folder / ADAPTER_WEIGHTS).is_file():
        raise UserError(f"{name} has no {ADAPTER_WEIGHTS}. Pickled weights can run code, so convert them.")
    settings = read_json(source.folder / ADAPTER_CONFIG)
    if not (base_name := settings.get("base_model_name_or_path")):
        raise UserError(f"{source.folder / ADAPTER_CONFIG} names no base model: set base_model_name_or_path.")
    try:
        base = base or _model(_source(base_name, settings.get("revision")))
    except UserError as error:
        raise type(error)(f"{name} is an adapter, and its base model is missing. {error}") from None
    return Weights(base, source, source if (source.folder / "tokenizer_config.json").is_file() else base)


def point_adapters(folder: Path, base: Source) -> None:
    """Make the adapters under `folder` name their base model's present place, which may have changed."""
    for path in folder.rglob(ADAPTER_CONFIG):
        if (settings := read_json(path))["base_model_name_or_path"] != base.name:
            write_text(path, json.dumps(settings | {"base_model_name_or_path": base.name}, indent=2))


def trained_weights(run: Path) -> Path | None:
    """Return the folder in which a run or a stage keeps the weights that it trained, if it has any."""
    configs = run / "adapter" / ADAPTER_CONFIG, run / "model" / "config.json"
    return next((config.parent for config in configs if config.is_file()), None)


def _source(name: str, revision: str | None) -> Source:
    path = Path(name).expanduser()
    if path.is_dir():
        return _folder(trained_weights(path) or path)
    if path.exists() or name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise UserError(f"There is no folder {name}. Name a model's folder, a trained run's, or a hub id.")
    if (folder := hub_snapshot(name, "model", revision, (*SMALL_FILES, ADAPTER_WEIGHTS))) is None:
        raise Unavailable(
            f"{name} is no folder, and the Hugging Face Hub did not give it. Check the name, the connection "
            "and (for a gated model) `hf auth login`, or download it elsewhere and name its folder."
        )
    return Source(name, folder, folder.name)


def _folder(path: Path) -> Source:
    return Source(str(path.resolve()), path.resolve())


def _model(source: Source) -> Source:
    if not (source.folder / "config.json").is_file():
        raise UserError(
            f"{source.name} holds no model: it has no config.json, {ADAPTER_CONFIG}, adapter/ or model/. "
            "If it is a sweep, name the folder of one of its jobs."
        )
    if other := read_json(source.folder / "config.json").get("transformers_weights"):
        raise UserError(f"{source.name} keeps its weights in {other}. Only model*.safetensors are loaded.")
    return source


def _absent_files(source: Source) -> list[str]:
    return [file.name for file in _weight_files(source) if not file.is_file()]


def _weight_files(source: Source) -> list[Path]:
    index = source.folder / "model.safetensors.index.json"
    names = set(read_json(index)["weight_map"].values()) if index.is_file() else {"model.safetensors"}
    return [source.folder / name for name in sorted(names)]


def downloaded(source: Source) -> Path:
    """Return the model's folder with its weights in it. The hub is asked only for those that are absent."""
    if source.revision and (absent := _absent_files(source)):
        from huggingface_hub import snapshot_download

        try:
            snapshot_download(source.name, revision=source.revision, allow_patterns=absent)
        except Exception as error:  # The hub's errors and its HTTP client's have no base class in common.
            raise UserError(f"Cannot download {source.name}: {first_line(error)}") from error
    return source.folder


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def tensor_shapes(source: Source) -> dict[str, list[int]]:
    """Return the shape of each of the model's tensors, from the headers of its safetensors files."""
    if not (absent := _absent_files(source)):
        return {name: shape for file in _weight_files(source) for name, shape in _shapes(file).items()}
    if source.revision:
        return _hub_shapes(source)
    raise UserError(f"{source.name} has no {absent[0]}. Only safetensors are loaded: pickles can run code.")


def _shapes(path: Path) -> dict[str, list[int]]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        try:
            header = json.loads(file.read(min(length, path.stat().st_size)))
        except ValueError:
            raise UserError(f"{path} is damaged, or only a Git LFS pointer. Download it again.") from None
    return {name: tensor["shape"] for name, tensor in header.items() if name != "__metadata__"}


@functools.cache
def _hub_shapes(source: Source) -> dict[str, list[int]]:
    from huggingface_hub import get_safetensors_metadata

    try:
        files = get_safetensors_metadata(source.name, revision=source.revision).files_metadata.values()
    except Exception as error:  # The hub's errors and its HTTP client's have no base class in common.
        raise UserError(
            f"Cannot find safetensors weights for {source.name} on the hub ({type(error).__name__}). "
            "Check the connection. Pickled weights are never loaded, since they can run code."
        ) from None
    return {name: tensor.shape for file in files for name, tensor in file.tensors.items()}
