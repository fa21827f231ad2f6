"""A fingerprint of the package's source files, which names the compiled kernels on disk."""

import hashlib
import os


def fingerprint() -> str:
    """Hash every module of the package, as it is on disk now."""
    digest = hashlib.sha256()
    for folder, folders, files in os.walk(os.path.dirname(__file__)):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(files):
            if name.endswith(".py") and not name.startswith("."):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.hexdigest()


#: By the first fit, an upgrade may have replaced the files that this process has loaded.
AT_IMPORT = fingerprint()
