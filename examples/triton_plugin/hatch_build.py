"""Builds the plugin, and puts it in the wheel."""

import platform
import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PluginHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run(["make", f"PYTHON={sys.executable}"], cwd=self.root, check=True)
        build_data["force_include"]["unit_rows.so"] = "ptxrt_unit_rows/unit_rows.so"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"
