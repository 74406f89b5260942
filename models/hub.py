"""Finds the file behind an address such as `hf://timm/resnet18.a1_in1k`, downloading it once."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trainnet.common.errors import InputError, ModelFileError, RunError
from trainnet.netcfg.sections.top_level import as_written, is_hub_address

DEFAULT_FILE = "model.safetensors"
# A path that was made of an address has lost one of its two slashes.
_ADDRESS = re.compile(
    r"hf:/{1,2}(?P<model>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?(/(?P<file>.+\.safetensors))?",
    re.ASCII | re.IGNORECASE,
)
_PAGE = re.compile(r"huggingface\.co/(?P<model>[\w.-]+/[\w.-]+)", re.ASCII)


def local_file(weights: Path, on_fetch: Callable[[str], None]) -> Path:
    """Return a path as it is, and an address as its file in Hugging Face's cache.

    A file that is cached is used without asking the network, so a run repeats offline.
    """
    if not is_hub_address(weights.as_posix()):
        _require_local(weights)
        return weights
    address = as_written(weights)
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise InputError(
            f"`{address}` is no address of a model",
            help="write `hf://OWNER/NAME`, which `@REVISION` or `/FILE.safetensors` may follow",
            key="train.weights",
        )
    from huggingface_hub import errors, hf_hub_download

    name = match["file"] or DEFAULT_FILE

    def download(only_cached: bool) -> Path:
        revision = match["revision"]
        return Path(
            hf_hub_download(match["model"], name, revision=revision, local_files_only=only_cached)
        )

    page = f"https://huggingface.co/{match['model']}"
    try:
        with suppress(errors.LocalEntryNotFoundError):
            return download(only_cached=True)
        on_fetch(address)
        return download(only_cached=False)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        advice = f"check the name at {page}; a private or gated model needs `HF_TOKEN`"
        raise InputError(f"there is no public model {address}", help=advice) from None
    except errors.RemoteEntryNotFoundError:
        advice = f"see its files at {page}, and name one as in `hf://OWNER/NAME/FILE.safetensors`"
        raise InputError(f"the model {address} has no file `{name}`", help=advice) from None
    except Exception as error:  # its HTTP client, and so the errors, differ by version
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RunError(
            f"cannot download {address}: {reason}",
            help=f"without a network, copy `{name}` here from {page}, and give that file with "
            "`--weights FILE` or `train.weights`",
        ) from error


def _require_local(weights: Path) -> None:
    """Refuse a path that leads nowhere, which may be a model's page or its bare name."""
    if os.path.exists(weights):  # noqa: PTH110 (unlike Path's method, it never raises)
        return
    advice = "give a run folder, a safetensors file, or `hf://OWNER/NAME` for Hugging Face"
    if page := _PAGE.search(weights.as_posix()):
        advice = f"write `hf://{page['model']}`"
    raise ModelFileError(f"there is no file {weights}", help=advice, file=weights)
