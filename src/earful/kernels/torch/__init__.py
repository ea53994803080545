"""The operations on a GPU, through PyTorch. Only `fetch` waits for the device."""
