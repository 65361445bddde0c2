"""From gin text to frozen settings."""
