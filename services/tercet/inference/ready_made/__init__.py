"""Serves ONNX graphs that onnxruntime-genai or Optimum exported."""
