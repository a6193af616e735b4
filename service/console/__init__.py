"""The web console and the API reference: static files, which use only the public API."""
