"""From YAML text and command-line settings to checked specs, with each mistake at its line."""
