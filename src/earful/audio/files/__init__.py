"""From a file's bytes to decoded frames and their times."""
