"""The exact methods: their settings, and what each does between two backups."""
