"""`bt export`: networks as checked ONNX files."""
