"""`lint`: find leaks in scripts and notebooks by abstract interpretation, without running them."""
