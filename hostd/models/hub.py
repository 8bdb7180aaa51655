"""A model on Hugging Face, described from its list of files, its config and its headers. Nothing is stored.

`python -m hostd.models.hub` takes a query on its input, and prints the answer. It is a process of its own because
huggingface_hub is large, and reads the caller's token, endpoint and offline mode from the environment on import.
"""

import errno
import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from hostd.errors import InvalidRequestError
from hostd.models.files import WEIGHTS_SUFFIXES, Tree, weight_files
from hostd.models.headers import Header, format_by_name, parsed
from hostd.models.model import ModelQuery, Weights, describe
from hostd.models.quantisations import Quantisation, quantisations_among, tagged
from hostd.models.stores import hub_id, locate

_SILENCE_S = 10.0
_LARGEST_JSON_BYTES = 2**27  # the index of a model with many experts has tens of megabytes
# A safetensors header is small. A GGUF's holds a vocabulary of several megabytes.
_READ_BYTES = {"safetensors": 2**16, "gguf": 2**21}
_USUAL_TAG = "Q4_K_M"  # what llama-server and Ollama take when they are given none


class Repository(Tree):
    """Its paths start with its name."""

    def __init__(self, name: str) -> None:
        api = hub.HfApi()
        info = api.model_info(name, files_metadata=True, timeout=_SILENCE_S)
        self.root, self._revision = Path(name), info.sha
        sizes = {each.rfilename: each.size for each in info.siblings or ()}
        if None in sizes.values():  # a mirror may give them only in this listing, which has no time limit of its own
            listing = api.list_repo_tree(name, recursive=True, revision=info.sha)
            sizes = {each.path: each.size for each in listing if isinstance(each, hub.RepoFile)}
        self._sizes = {self.root / file: size_bytes or 0 for file, size_bytes in sizes.items()}
        self._folders = {folder for file in self._sizes for folder in file.parents}
        self.holds_weights = any(file.suffix in WEIGHTS_SUFFIXES for file in self._sizes)
        self.ggufs = sorted(file for file in self._sizes if file.suffix == ".gguf")

    def entries(self, folder: Path) -> list[Path]:
        return sorted(each for each in (*self._sizes, *self._folders) if each.parent == folder)

    def is_folder(self, path: Path) -> bool:
        return path in self._folders

    def exists(self, path: Path) -> bool:
        return path in self._sizes or path in self._folders

    def size_bytes(self, file: Path) -> int:
        return self._sizes.get(file, 0)

    def read(self, file: Path) -> bytes:
        return self.read_part(file, 0, min(self._required_bytes(file), _LARGEST_JSON_BYTES))

    def read_part(self, file: Path, offset: int, length: int) -> bytes:
        url = hub.hf_hub_url(str(self.root), str(file.relative_to(self.root)), revision=self._revision)
        headers = build_hf_headers() | {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
        with (
            _causes_named(str(self.root)),
            hub.get_session().stream("GET", url, headers=headers, timeout=_SILENCE_S) as reply,
        ):
            hf_raise_for_status(reply)
            start = 0 if reply.status_code == HTTPStatus.PARTIAL_CONTENT else offset  # a mirror may send all of it
            received = bytearray()
            for chunk in reply.iter_bytes():
                received += chunk
                if len(received) >= start + length:
                    break
        return bytes(received[start : start + length])

    def header(self, file: Path) -> Header:
        header = Header(file, file, self._required_bytes(file), format_by_name(file))
        if header.format == "pytorch" or (
            header.format == "gguf" and "-of-" in file.name and "001-of-" not in file.name
        ):
            return header  # it has no header that says anything of the model
        try:
            return parsed(header, io.BufferedReader(_RemoteFile(self, file), _READ_BYTES[header.format]))
        except ValueError as error:
            raise InvalidRequestError(f"{file} on Hugging Face {error}; try another repository") from None

    def _required_bytes(self, file: Path) -> int:
        if not self.size_bytes(file):
            raise FileNotFoundError(errno.ENOENT, "missing or empty", str(file))
        return self.size_bytes(file)


class _RemoteFile(io.RawIOBase):
    def __init__(self, repository: Repository, file: Path) -> None:
        self._repository, self._file, self._position = repository, file, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._repository.size_bytes(self._file) - self._position)
        content = self._repository.read_part(self._file, self._position, length) if length else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def find_on_hub(query: ModelQuery, name: str, tag: str | None) -> Weights:
    with _causes_named(name):
        repository = Repository(name)
    try:
        files, choices = [] if tag else _weight_files(repository), []
        if tag or files[0].suffix == ".gguf":
            choices = quantisations_among(repository.ggufs, repository)
            chosen = _choice(choices, tag, name)
            files, name = list(map(Path, chosen.files)), f"{name}:{chosen.tag}"
        weights = describe(repository.root, files, query.shards, repository, repository.header)
    except FileNotFoundError as error:
        raise InvalidRequestError(f"{error.filename} is missing on Hugging Face; try another repository") from None
    notes = [f"this counts {name}; put another tag after the colon to choose"] if len(choices) > 1 and not tag else []
    return replace(weights, notes=notes, name=name, is_downloaded=False, quantisations=choices)


def _weight_files(repository: Repository) -> list[Path]:
    if not repository.holds_weights:
        raise InvalidRequestError(
            f"{repository.root} on Hugging Face holds no safetensors, GGUF or PyTorch weights; try another repository"
        )
    return weight_files(repository.root, repository)


def _choice(choices: list[Quantisation], tag: str | None, name: str) -> Quantisation:
    by_file = {Path(each.files[0]): each for each in choices}
    if file := tagged(by_file, tag or _USUAL_TAG):
        return by_file[file]
    if tag or not choices:
        fix = f"it has {', '.join(each.tag for each in choices)}" if choices else "it has no GGUF model to choose from"
        raise InvalidRequestError(f"{name} on Hugging Face has no quantisation {tag or _USUAL_TAG!r}; {fix}")
    return choices[0]


@contextmanager
def _causes_named(name: str) -> Iterator[None]:
    log_in = "run 'hf auth login' or set HF_TOKEN"
    try:
        yield
    except errors.OfflineModeIsEnabled:
        cause = "Hugging Face's offline mode is on; unset HF_HUB_OFFLINE, or download the model first"
    except errors.GatedRepoError:
        then = "with the account that your token is for" if hub.get_token() else f"and then {log_in}"
        cause = f"it is gated on Hugging Face; accept its terms at {hub.constants.ENDPOINT}/{name} {then}"
    except errors.RepositoryNotFoundError:
        cause = f"it was not found on Hugging Face; check the name, and if it is private, {log_in}"
    except errors.HfHubHTTPError as error:
        cause = _refusal(error.response.status_code, error.server_message, log_in)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        why = "it does not answer" if isinstance(error, httpx2.TimeoutException) else error
        cause = f"hostd cannot reach {hub.constants.ENDPOINT} ({why}); check the network and HF_ENDPOINT"
    except errors.HFValidationError:
        cause = "it is not a name that Hugging Face allows; check the name or the path"
    except (ValueError, TypeError, KeyError):
        cause = f"{hub.constants.ENDPOINT} does not answer as Hugging Face does; check the network and HF_ENDPOINT"
    else:
        return
    raise InvalidRequestError(f"there is no model {name!r} on this box, and {cause}")


def _refusal(status: int, message: str | None, log_in: str) -> str:
    fixes: dict[int, str] = {
        HTTPStatus.UNAUTHORIZED: f"it refuses your token, so {log_in}",
        HTTPStatus.FORBIDDEN: "check the name, and that your token or your mirror allows this model",
        HTTPStatus.NOT_FOUND: "it was not found there, so check the name",
    }
    said = f" ({message[:200]})" if message else ""
    return f"{hub.constants.ENDPOINT} answered {status}{said}; {fixes.get(status, 'try again later')}"


def _is_on_this_box(query: ModelQuery) -> bool:
    """A snapshot in the cache may hold only a config or a tokenizer."""
    try:
        path = locate(query.model, Path(query.cwd), query.stores, query.volumes)
    except InvalidRequestError:
        return False
    is_snapshot = path.parent.name == "snapshots"
    return any(file.suffix in WEIGHTS_SUFFIXES for file in path.rglob("*")) if is_snapshot else path.exists()


def main() -> None:
    query = ModelQuery(**json.load(sys.stdin))
    named = hub_id(query.model)
    try:
        answer: dict[str, object] = (
            {"weights": asdict(find_on_hub(query, *named))} if named and not _is_on_this_box(query) else {}
        )
    except InvalidRequestError as error:
        answer = {"error": str(error)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
