"""`map_tiles`: where tiles lie, how they blend, and where the result goes."""
