"""Arrays in, models out. The engine knows nothing of HTTP, databases or column names."""
