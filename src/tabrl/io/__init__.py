"""Files: tables that people write, and the archive that tabrl writes."""
