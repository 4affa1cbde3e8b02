"""The BigQuery stand-in, and the clients that tests reach it or a real project with."""
