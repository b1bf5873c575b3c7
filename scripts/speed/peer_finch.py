"""scikit-learn's PCA and finch-clust: `FILE DIMENSION`. It prints the levels."""

import json
import sys

import numpy as np
from finch import FINCH
from sklearn.decomposition import PCA

points = np.fromfile(sys.argv[1], dtype="<f4").reshape(-1, int(sys.argv[2]))
levels, _, _ = FINCH(PCA(n_components=0.95).fit_transform(points))
json.dump(levels.reshape(len(points), -1).T.tolist(), sys.stdout)
