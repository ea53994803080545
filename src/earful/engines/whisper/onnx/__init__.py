"""Whisper's network on the CPU, through ONNX Runtime."""
