"""Lets vLLM-Omni, which has no CPU platform of its own, run the demo and the tests."""

from engines.base.hardware import installed_build


def detect_platform() -> str | None:
    """A plugin that answers beats the built-in platforms, so answer only where vLLM can use no accelerator."""
    return "engines.cpu.platform.CpuOmniPlatform" if installed_build() == "cpu" else None
