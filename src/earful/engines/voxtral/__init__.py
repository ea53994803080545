"""Both Voxtral models: an encoder of audio in front of a Llama-style decoder."""
