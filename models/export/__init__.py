"""Models in ONNX. `writer` exports one with torch, and `runtime` runs one without it."""

import os

# ONNX Runtime reads this when it is imported. By default, it uploads usage events and stores a device identifier.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
