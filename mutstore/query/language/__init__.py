"""The query language, which docs/language.md defines."""
