"""An nvidia-smi on the PATH. The sizes follow output that users of these GPUs have published. The ids are made up."""

import os

# The name, total and free MiB, and compute capability.
GPUS = {
    "V100": ("Tesla V100-SXM2-16GB", 16384, 16384, "7.0"),
    "T4": ("Tesla T4", 15360, 14913, "7.5"),
    "L4": ("NVIDIA L4", 23034, 22564, "8.9"),
    "RTX 4090": ("NVIDIA GeForce RTX 4090", 24564, 24090, "8.9"),
    "A100": ("NVIDIA A100-SXM4-40GB", 40960, 40334, "8.0"),
    "A100 80GB": ("NVIDIA A100-SXM4-80GB", 81920, 80999, "8.0"),
    "H100": ("NVIDIA H100 80GB HBM3", 81559, 81079, "9.0"),
    "B200": ("NVIDIA B200", 183359, 182632, "10.0"),
    "GB10": ("NVIDIA GB10", "[N/A]", "[N/A]", "12.1"),
    # As a container that was given a slice sees it.
    "A100 MIG": ("NVIDIA A100-SXM4-80GB", "[Insufficient Permissions]", "[Insufficient Permissions]", "8.0"),
}
SLICE = """<mig_device><index>{index}</index><fb_memory_usage>
<total>{total}</total><reserved>0 MiB</reserved><used>12 MiB</used><free>{free}</free>
</fb_memory_usage></mig_device>"""
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


def install(folder, script):
    """Gives the PATH to use."""
    program = folder / "bin/nvidia-smi"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return f"{program.parent}:{os.environ['PATH']}"


def broken(folder):
    return install(folder, f"echo '{MISMATCH}'; exit 18")


def listing(folder, *gpus, driver="580.126.20", slices=2, slice_memory=("19968 MiB", "19955 MiB")):
    rows, capabilities, short, report = [], [], [], []
    for index, (name, total, free, capability) in enumerate(map(GPUS.get, gpus)):
        is_sliced = "MIG" in gpus[index]
        rows.append(f"GPU-{index}a, {name}, {driver}, {'Enabled' if is_sliced else '[N/A]'}, {total}, {free}")
        capabilities.append(f"{rows[-1]}, {capability}")
        parts = range(slices * is_sliced)
        short += [f"GPU {index}: {name} (UUID: GPU-{index}a)"]
        short += [f"  MIG 2g.20gb     Device  {part}: (UUID: MIG-{index}{part})" for part in parts]
        devices = "".join(SLICE.format(index=part, total=slice_memory[0], free=slice_memory[1]) for part in parts)
        report.append(f"<gpu><mig_devices>{devices}</mig_devices><uuid>GPU-{index}a</uuid></gpu>")

    def say(lines):
        return "echo '{}'".format("\n".join(lines))

    too_old = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
    return install(
        folder,
        f"""case "$1" in
        -L) {say(short)};;
        -q) {say(["<nvidia_smi_log>", *report, "</nvidia_smi_log>"])};;
        *compute_cap) {too_old if driver < "510" else say(capabilities)};;
        *) {say(rows)};;
        esac""",
    )
