"""Reading and writing tables of decisions, in memory or as shards."""
