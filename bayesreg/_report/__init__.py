"""The HTML report: its page and its sections."""
