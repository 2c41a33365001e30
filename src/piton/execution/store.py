"""The store: a folder or bucket through which machines with no common disk exchange files."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from piton.errors import Unavailable, missing_extra
from piton.folder import digest_of

VARIABLE = "PITON_STORE"
ADVICE = (
    f"Set {VARIABLE}, or `store` in the config, to a folder or an s3:// URL that the runner "
    "and the workers can all reach."
)


class Store:
    """Content by digest under an fsspec URL. Whatever goes wrong is `Unavailable`."""

    def __init__(self, url: str) -> None:
        self.url = url if "://" in url else os.path.abspath(os.path.expanduser(url))
        # The URL less any password or signature in it.
        self.name = re.sub(r"(?<=://)[^/]*@|\?.*", "", url) if "://" in url else self.url

    def put(self, source: Path, digest: str) -> None:
        self._upload(source, f"sha256/{digest}")

    def get(self, digest: str, target: Path) -> None:
        with self._opened("read from") as (files, root):
            try:
                files.get_file(f"{root}/sha256/{digest}", str(target))
            except FileNotFoundError:
                raise Unavailable(
                    f"the store {self.name} does not hold {digest[:12]}. "
                    "Check that the runner and the workers name the same store."
                ) from None
        if digest_of(target) != digest:
            raise Unavailable(
                f"{digest[:12]} in the store {self.name} is not what was put there. "
                "Restore it, or cancel the run and retry it."
            )

    def post(self, source: Path, address: str) -> None:
        """Leave a small file for whoever knows its address, in place of any earlier one."""
        self._upload(source, f"inbox/{address}")

    def posted(self, address: str) -> bytes:
        with self._opened("read from") as (files, root):
            try:
                return bytes(files.cat_file(f"{root}/inbox/{address}"))
            except FileNotFoundError:
                return b""

    def _upload(self, source: Path, name: str) -> None:
        with self._opened("write to") as (files, root):
            target = f"{root}/{name}"
            # Uploads to an object store are atomic. On a file system, write and then rename.
            if files.async_impl:
                files.put_file(str(source), target)
                return
            files.makedirs(target.rpartition("/")[0], exist_ok=True)
            # A store inside the workspace must not end up in the next snapshot.
            if not files.exists(ignore := f"{root}/.gitignore"):
                files.pipe_file(ignore, b"*\n")
            draft = f"{target}.{uuid.uuid4().hex}"
            files.put_file(str(source), draft)
            files.mv(draft, target)

    @contextmanager
    def _opened(self, verb: str) -> Iterator[tuple[Any, str]]:
        if not find_spec("fsspec"):
            raise Unavailable(f"cannot {verb} the store {self.name}: {missing_extra('temporal')}")
        import fsspec

        if self.url.startswith("s3://") and not find_spec("s3fs"):
            raise Unavailable(f"cannot {verb} the store {self.name}: {missing_extra('s3')}")
        try:
            files, root = fsspec.url_to_fs(self.url, use_listings_cache=False)
            yield files, f"{root.rstrip('/')}/piton"
        except Unavailable:
            raise
        except Exception as error:  # Each file system has exceptions of its own.
            reason = str(error).replace(self.url, self.name).rstrip(".") or type(error).__name__
            raise Unavailable(
                f"cannot {verb} the store {self.name}: {reason}. "
                f"Check {VARIABLE} and the store's credentials."
            ) from None
