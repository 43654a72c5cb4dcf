"""Drug resistance: catalogues of rules, and what they say of each sample. docs/resistance.md defines the results.

Start with catalog.py, the one form that readers/ compiles every kind of file to. A question then goes through:
1. terms.py, which fits the rules to a version's genes.
2. findings.py and pools.py, which gather who has each term and who was unread at its sites.
3. verdicts.py, which decides one drug with the arithmetic of levels.py. judging.py does so for a whole catalogue.
4. answer.py and sample_rows.py, which make the tables. diff.py compares those of two editions.
"""
