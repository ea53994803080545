"""The `earful` command."""
