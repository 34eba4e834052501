"""Pretrained models from the Hugging Face Hub or a local folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from transformers.utils import logging

from dgsynergy.errors import SetupError


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Load `name` with a transformers class. A cached copy is used without a network call."""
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


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
