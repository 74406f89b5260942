"""`init`: from a look at the data to a commented config that trains as it is."""
