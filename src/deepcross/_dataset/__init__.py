"""From a labelled log to a fitted encoder, and to shuffled shards of encoded rows on disk."""
