"""Time a new process's imports, its first fit and prediction, and its second.

A pickled library, X and y come on standard input.
"""

import json
import pickle
import sys
import time

if __name__ == "__main__":
    job = sys.stdin.buffer.read()
    start = time.perf_counter()
    from fasttree import RandomForestClassifier  # noqa: F401

    seconds = {"imports": time.perf_counter() - start}
    library, X, y = pickle.loads(job)
    for name in ("first", "second"):
        start = time.perf_counter()
        library.predict(library.fit(X, y), X)
        seconds[name] = time.perf_counter() - start
    print(json.dumps(seconds))
