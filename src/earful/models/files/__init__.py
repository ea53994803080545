"""The file formats that hold weights. Nothing here knows a model family."""
