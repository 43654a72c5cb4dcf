"""The commands that look after a store, each in the file or folder of its name.

create.py is `mutstore init`. annotate.py, revise.py and withdraw.py each add a version. purge/, verify/ and copy/ are
larger, and each starts in its command.py. node/ runs Cassandra on this machine, and demo.py simulates an outbreak. A
command's module is imported only when it runs. Most commands return a list of notes for the user.
"""
