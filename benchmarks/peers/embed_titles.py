"""Embed a JSON list of titles, and save the vectors as a NumPy file."""

import json
import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

titles, out = map(Path, sys.argv[1:])
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
vectors = model.encode(json.loads(titles.read_text()))
np.save(out, vectors)
print(json.dumps({"shape": vectors.shape}))
