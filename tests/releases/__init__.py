"""Other releases of ClickHouse than the one that walferry embeds."""
