"""/v1/realtime, in the dialects of OpenAI and of vLLM."""
