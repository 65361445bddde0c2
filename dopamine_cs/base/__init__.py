"""What every folder may use: errors, checked types, seeding, files and locks."""
