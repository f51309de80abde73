"""The HTTP server for an exported ONNX model. Nothing here imports torch."""
