"""Tables of fixes, as text or Parquet.

The first rows settle the `layout`, which `columns` hold what, and the `spelling` of numbers and
times. DuckDB then reads all rows in one `query`, and `meaning` settles what only they can show.
"""
