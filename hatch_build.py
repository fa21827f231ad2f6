"""The build hook that compiles the kernels for common input into the wheel."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

#: Emulated builds are slow, but a hang must not stop the install.
_MOST_SECONDS = 5400


class KernelBuild(BuildHookInterface):
    """Runs `gpudbscan compile` with an empty cache, and ships what that then holds."""

    def initialize(self, version: str, build_data: dict) -> None:
        self.kernels = tempfile.TemporaryDirectory()
        if version == "editable":  # Any edit would outdate the kernels.
            return
        paths = [self.root, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {
            "GPUDBSCAN_CACHE_DIR": self.kernels.name,
            "GPUDBSCAN_COMPILE": "auto",
            "PYTHONPATH": os.pathsep.join(paths),
        }
        command = [sys.executable, "-m", "gpudbscan", "compile", "--backend", "numpy"]
        try:
            subprocess.run(command, env=environment, check=True, timeout=_MOST_SECONDS)
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(
                f"gpudbscan: not all kernels could be built in ({error}). The package works, "
                "and compiles the others at their first use."
            )
        if os.listdir(self.kernels.name):
            build_data["force_include"][self.kernels.name] = "gpudbscan/_kernels"
            # The machine code suits any version of Python.
            build_data["tag"] = f"py3-none-{re.sub('[-.]', '_', sysconfig.get_platform())}"
            build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self.kernels.cleanup()
