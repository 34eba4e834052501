"""Pretrained models from the Hugging Face Hub or a local folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from diffusers.utils import logging as diffusers_logging
from huggingface_hub import logging as hub_logging
from torch import nn
from transformers.utils import logging

from dgsynergy.errors import SetupError

# By default, transformers would download compiled kernels and run them.
DATA_ONLY = {"use_safetensors": True, "use_kernels": False}


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Load `name` with a transformers or diffusers class. A cached copy is used without a network call."""
    with _quiet():
        with suppress(OSError):
            return loader.from_pretrained(name, local_files_only=True, **options)
        try:
            return loader.from_pretrained(name, **options)
        except OSError as error:
            raise SetupError(
                f"cannot fetch the model {name}: connect to huggingface.co once, or run `hf download {name}` "
                "on another machine and point HF_HOME at a copy of its cache"
            ) from error


def release_file(module: nn.Module) -> None:
    """Loaded tensors are views of a mapped file, which stays in memory for as long as any one of them does."""
    for tensor in (*module.parameters(), *module.buffers()):
        tensor.data = tensor.data.clone()


@contextmanager
def _quiet() -> Iterator[None]:
    levels = {log: log.get_verbosity() for log in (logging, hub_logging, diffusers_logging)}
    bars = logging.is_progress_bar_enabled()
    for log in levels:
        log.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        for log, level in levels.items():
            log.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
