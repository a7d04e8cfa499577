"""One module for each public function: its signature, its documentation and the lookup of its settings."""
