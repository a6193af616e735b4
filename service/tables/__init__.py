"""Bytes become a typed Arrow table, and a table becomes an engine matrix through the schema that a model keeps."""
