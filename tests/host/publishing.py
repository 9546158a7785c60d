"""What `func azure functionapp publish` sends."""

import shutil
from fnmatch import fnmatch


def publish(root, target):
    """Copies the app, and returns the files."""
    files = list(_published_files(root))
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / file, target / file)
    return files


def _published_files(root):
    """As Core Tools picks them. Each of our patterns names a file or a folder, at any depth."""
    patterns = (root / ".funcignore").read_text().split()
    assert not any("/" in pattern or pattern.startswith("!") for pattern in patterns)
    folders = [root]
    for folder in folders:
        for path in folder.iterdir():
            if not any(fnmatch(path.name, pattern) for pattern in patterns):
                if path.is_dir():
                    folders.append(path)
                else:
                    yield path.relative_to(root)
