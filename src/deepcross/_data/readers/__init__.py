"""One reader for each file format, and one for data frames. Each yields chunks of raw cells."""
