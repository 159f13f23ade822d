"""Loading configs, and filling in what they leave to the data and the machine."""
