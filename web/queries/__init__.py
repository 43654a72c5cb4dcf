"""Questions to the store that only the pages and the JSON API ask. Nothing here knows of HTTP.

- paging.py: one sorted page of any table.
- sample_list.py: the list of samples, paged from the index. behind_point.py narrows it to one point of a chart.
- sample_parts.py: the tables on one sample's page.
- completion.py: suggestions while a visitor types. typed_names.py: what a loosely typed mutation may mean.
- cql_statements.py: the CQL that gives a frequency, which the page shows beside the answer.
"""
