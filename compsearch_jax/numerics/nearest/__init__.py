"""The exact nearest unseen item. `index` is the way in; the other files are its methods."""
