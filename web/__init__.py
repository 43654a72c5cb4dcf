"""The web server that `mutstore serve` runs. Start at app.py, which puts these parts together.

- pages/, with templates/ and static/: the explorer's HTML pages, and the scripts that fill them from the JSON API.
- api/: the JSON API, under /api/.
- lapis/: the LAPIS API, under /lapis/, for dashboards that were written against LAPIS.
- access/: who may ask, and how many may ask at once.
- queries/: questions to the store that only the pages and the API ask, such as completing a typed name.
- server.py runs the app, and connection.py holds its open store.
- error_replies.py turns errors into replies, and wording.py rewords the options that messages name.
"""
