"""Runs the model that branch_and_loop saves, from Python. usage: quickstart.py FILE.tg"""

import pickle
import sys

import tickgraph

session = tickgraph.Session(sys.argv[1])
print(session.inputs)
path = session.run({"start": 27}, timeout=5)["path"]
print(f"{len(path)} steps, the highest to {path.max()}")

for node in session.node_states():
    if node.branch_counts:
        print(f"{node.name} was false {node.branch_counts[0]} times and true {node.branch_counts[1]} times")

# A copy for another process needs only the pickle.
copy = pickle.loads(pickle.dumps(session))
for start in range(2, 100):
    copy.run({"start": start}, profile=True)
print(copy.profile())
