"""The built-in embedders' libraries report to their makers unless told not to. A switch that the user set stands."""

import os

ONNXRUNTIME = "ORT_DISABLE_TELEMETRY"  # onnxruntime's Privacy.md; its uploader also hangs a forked child at exit
HUB = "HF_HUB_DISABLE_TELEMETRY"  # huggingface_hub's, which transformers and hf_xet follow


def opt_out(*switches: str) -> None:
    """Libraries read these when they are imported. Call it before any thread loads one: `setenv` is not thread-safe."""
    for switch in switches:
        if not os.environ.get(switch):
            os.environ[switch] = "1"


def is_off(switch: str) -> bool:
    """For a library that the program imported before `opt_out`, and that must be told in its own way."""
    return os.environ.get(switch) == "1"
