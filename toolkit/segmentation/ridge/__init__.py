"""Box-free segmentation of branches and trunks, run by ONNX Runtime."""
