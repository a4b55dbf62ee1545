"""The default page size, in a module that the command line can import without loading any library."""

DEFAULT_PAGE_SIZE = 100  # The number of a record's copies that `explain` lists.
