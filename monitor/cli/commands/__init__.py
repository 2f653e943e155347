"""One module for each command. Its `main` takes the parsed arguments and the loaded settings."""
