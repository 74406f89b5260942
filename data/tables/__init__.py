"""Tables as people save them, read into named columns. The only user of pandas in `data`."""
