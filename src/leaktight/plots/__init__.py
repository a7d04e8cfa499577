"""Plot builders that the rules choose from. Each yields the figures of one detection, if it has any."""
