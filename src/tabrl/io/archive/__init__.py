"""The .tabrl archive."""
