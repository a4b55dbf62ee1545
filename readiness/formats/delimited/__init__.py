"""CSV and TSV. pyarrow reads the cells, the schema gives them types, and the JSON Lines decoder does the rest."""
