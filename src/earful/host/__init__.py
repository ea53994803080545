"""What Earful needs from the machine: cores, memory, files, ONNX Runtime."""
