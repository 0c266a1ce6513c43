"""Sources turn each kind of env into shards: blocks of rows over flat buffers."""
