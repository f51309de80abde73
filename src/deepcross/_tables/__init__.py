"""Side tables: what is known of users and items, joined to a log's rows by their keys."""
