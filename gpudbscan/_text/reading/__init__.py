"""Reading what users pass to `TextClusterer`: strings, term counts or embeddings."""
