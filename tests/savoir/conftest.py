import shutil

import pytest


@pytest.fixture(scope="session")
def terse_model(tiny_model, tmp_path_factory):
    """The tiny model, changed to end its turn after about six tokens. Some replies are empty or cut off."""
    from safetensors.torch import load_file, save_file
    from transformers import AutoConfig

    folder = shutil.copytree(tiny_model(), tmp_path_factory.mktemp("terse") / "model")
    weights = load_file(folder / "model.safetensors")
    weights["model.embed_tokens.weight"][:, 0] = 3
    weights["lm_head.weight"][:, 0] = 0
    weights["lm_head.weight"][AutoConfig.from_pretrained(folder).eos_token_id, 0] = 1.1
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder
