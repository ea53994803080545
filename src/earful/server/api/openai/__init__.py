"""OpenAI's audio API, which voxtral-server's clients speak too."""
