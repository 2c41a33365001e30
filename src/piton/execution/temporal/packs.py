"""Move git objects between repositories, as pack files in the store."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from piton.execution.store import Store
from piton.execution.temporal.messages import Blob, Packer, fetch
from piton.workspace.git import Repo


def send(repo: Repo, trees: Iterable[str], known: Iterable[str], store: Store) -> Blob:
    """Put in the store whatever `trees` hold and `known` do not."""
    wanted = "".join(f"{line}\n" for line in (*trees, *(f"^{tree}" for tree in known)))
    with _temporary_folder(repo) as folder:
        repo.run(
            *("-c", "pack.packSizeLimit=0", "pack-objects", "--revs", "-q", f"{folder}/pack"),
            stdin=wanted.encode(),
        )
        (pack,) = Path(folder).glob("*.pack")
        return Packer(store).stored(pack)


def receive(repo: Repo, blob: Blob, store: Store | None, *checks: str) -> list[Path]:
    """Add a pack to a repository. Returns its files, in the order in which git must find them."""
    with _temporary_folder(repo) as folder:
        fetch(blob, Path(folder, "new.pack"), store)
        name = repo.run("index-pack", *checks, f"{folder}/new.pack").decode().strip()
        return [
            Path(folder, f"new.{kind}").replace(pack_folder(repo) / f"pack-{name}.{kind}")
            for kind in ("pack", "idx")
        ]


def pack_folder(repo: Repo) -> Path:
    return repo.common_dir / "objects" / "pack"


def _temporary_folder(repo: Repo) -> tempfile.TemporaryDirectory[str]:
    # Packs are moved into place, which works only within one file system.
    return tempfile.TemporaryDirectory(prefix="tmp_piton_", dir=repo.common_dir / "objects")
