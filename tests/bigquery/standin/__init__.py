"""A strict stand-in for BigQuery: REST, the Storage Write API and Google's token servers.

It shares no code with walferry, keeps everything in memory, and refuses what it does not know.
"""
