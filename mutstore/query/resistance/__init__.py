"""Drug resistance, by the rules of docs/resistance.md."""
