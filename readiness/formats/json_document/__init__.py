"""JSON documents: an array of records, one indented record, or a list inside an object."""
