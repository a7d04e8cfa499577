"""`experiment`: inject each kind of leak into a clean train/test split, and measure the score."""
