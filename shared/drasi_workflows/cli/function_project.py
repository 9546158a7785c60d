"""The files of a function app of the user's own, with all that its deployment needs."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

from drasi_workflows.errors import SetupError

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = "cli/from_repository"
# pyproject.toml copies these into the wheel, so that the repository has each only once.
FROM_REPOSITORY = (
    "host.json",
    "local.settings.sample.json",
    "requirements.txt",
    "infra/azure",
    "infra/chart",
    "infra/components",
    "infra/docker/drasi-workflows",
    "infra/docker/functions.Dockerfile",
    "infra/drasi",
    "infra/example",
)
PROGRAMS = ("infra/docker/drasi-workflows",)
_PRIVATE = (
    ".drasi-workflows",
    ".env",
    ".pytest_cache",
    ".venv",
    "__pycache__",
    "*.db*",
    "local.settings.json",
)
_NOT_PUBLISHED = (*_PRIVATE, ".git*", ".vscode", "changes.jsonl", "test_*.py")


def project_files() -> dict[str, bytes]:
    """By their paths in the project. The starter's files come on top."""
    shared = _from_repository()
    wheel_name, wheel = _own_wheel(shared)
    files = shared | _read(_PACKAGE / "cli" / "project", ".")
    files["local.settings.json"] = files.pop("local.settings.sample.json")
    files["requirements.txt"] = (
        f"# It is not on PyPI, so the project carries it.\n./{wheel_name}\n\n"
        "# What it needs, in the versions that it was tested with. Add your own packages.\n"
    ).encode() + files["requirements.txt"]
    return files | {
        wheel_name: wheel,
        ".gitignore": _lines(*_PRIVATE),
        ".funcignore": _lines(*_NOT_PUBLISHED, "infra"),
        ".dockerignore": _lines(*(f"**/{pattern}" for pattern in _NOT_PUBLISHED)),
    }


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _read(root: Path, *names: str) -> dict[str, bytes]:
    """The files with these names, and those in the folders with these names."""
    paths = (path for name in names for path in (root / name, *sorted((root / name).rglob("*"))))
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in paths
        if not path.is_dir() and path.parent.name != "__pycache__"
    }


def _from_repository() -> dict[str, bytes]:
    """An editable install runs from the checkout, which has the originals."""
    root = _PACKAGE / _IN_WHEEL if (_PACKAGE / _IN_WHEEL).is_dir() else _PACKAGE.parents[1]
    return _read(root, *FROM_REPOSITORY)


def _own_wheel(from_repository: dict[str, bytes]) -> tuple[str, bytes]:
    """Packs the installed package again. A bare name in requirements.txt would fetch whoever has it on PyPI."""
    try:
        installed = metadata.distribution("drasi-workflows")
    except metadata.PackageNotFoundError:
        raise SetupError(
            "`init --functions` needs the package installed: run `pip install .` in its clone."
        ) from None
    stem = f"drasi_workflows-{installed.version}"
    own = _read(_PACKAGE, ".") | {f"{_IN_WHEEL}/{name}": data for name, data in from_repository.items()}
    files = {f"drasi_workflows/{name}": data for name, data in own.items()}
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    rows = (f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items())
    files[record] = _lines(*rows, f"{record},,")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
