"""Tables as people save them. `source.py` is the way in, and a file takes these steps:

1. `table_file.py` opens it as a `Table`, whose columns give numbers or words.
2. `choosing.py` settles the columns that a config leaves open, and `keys.py` finds the time.
3. `reading.py` puts the rows in order of series and time.
4. `sampled.py`, `log.py` or `series.py` handles the gaps, and `encoding.py` makes the arrays.
"""
