"""The files and tensor types of ggml, the library under whisper.cpp and transcribe-cpp."""
