"""Renderers that turn a report, a timeline or a record history into text, Markdown or HTML. They do no I/O."""
