"""Mistral's audio API, where it differs from OpenAI's."""
