"""What both estimators add to scikit-learn's: a Dask client can be neither copied nor pickled."""

import pickle
from copy import deepcopy
from typing import Any, Self

from sklearn.base import BaseEstimator

from decursus._parallel import Jobs, is_cluster, without_client


class Estimator(BaseEstimator):
    """A clone shares the client, and a pickle leaves it behind."""

    n_jobs: Jobs

    def __sklearn_clone__(self) -> Self:
        settings = self.get_params(deep=False)
        return type(self)(**deepcopy(settings | {"n_jobs": None}) | {"n_jobs": self.n_jobs})

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if not is_cluster(self.n_jobs):
            return state
        return pickle.loads(without_client(state)) | {"n_jobs": None}
