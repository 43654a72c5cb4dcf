"""Access control: who may ask, and how many may ask at once. Start at guard.py, which checks every request.

- tokens.py: bearer tokens, and signing in with one.
- local_users.py: whether a connection comes from the user who started the server.
- limits.py: the queues in which requests wait, and the largest request.
"""
