"""One module per command. Each imports its public function lazily, so that `--help` starts quickly."""
