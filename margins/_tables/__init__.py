"""Every source of rows becomes one typed table, and a schema says how to read its columns."""
