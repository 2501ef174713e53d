"""The settings of a fit, checked, and the method that they choose."""

from dataclasses import dataclass
from numbers import Integral, Real

import pandas as pd

from decursus.errors import InputError
from decursus.phenotypes.auto import AutoMethod
from decursus.phenotypes.embeddings import learn_embeddings, match_embeddings
from decursus.phenotypes.paper import PaperMethod
from decursus.phenotypes.score import Scorer
from decursus.phenotypes.training import Background
from decursus.phenotypes.weighting import WEIGHTINGS


@dataclass(frozen=True, eq=False)
class Settings:
    """`SAMGEP` describes each."""

    method: str
    onset: bool
    embeddings: pd.DataFrame | None
    anchor: str | None
    dimensions: int
    penalty: float | None
    r: float | None
    alpha: float | None
    weighting: str
    cv: int

    def __post_init__(self) -> None:
        def within(value: object, top: float) -> bool:
            return value is None or (isinstance(value, Real) and 0 <= float(value) <= top)

        def whole(value: object, least: int) -> bool:
            return isinstance(value, Integral) and int(value) >= least

        rules = {
            "method": (self.method in ("auto", "paper"), "'auto' or 'paper'"),
            "onset": (self.onset in (True, False), "True or False"),
            "dimensions": (whole(self.dimensions, 1), "a whole number, 1 or more"),
            "penalty": (within(self.penalty, 1e300), "0 or more"),
            "r": (within(self.r, 1), "from 0 to 1"),
            "alpha": (within(self.alpha, 1), "from 0 to 1"),
            "weighting": (self.weighting in WEIGHTINGS, "'auto', 'estimated' or 'none'"),
            "cv": (self.cv == 0 or whole(self.cv, 2), "2 folds or more, or 0 for none"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise InputError(f"{name} must be {rule}, not {getattr(self, name)!r}.")
        if self.penalty is not None and self.method != "paper":
            raise InputError("penalty belongs to method='paper'. Choose that, or leave it out.")

    def prepare(self, background: Background) -> AutoMethod | PaperMethod:
        """Do the work that needs no labels. The result fits any labelled patients, quickly."""
        names = background.features.names
        vectors = None if self.embeddings is None else match_embeddings(self.embeddings, names)
        anchor = None
        if self.anchor is not None:
            if str(self.anchor) not in names:
                raise InputError(f"The anchor '{self.anchor}' is not a feature. Name one of them.")
            anchor = names.index(str(self.anchor))
            if not background.deviations[anchor]:
                raise InputError(f"The anchor '{self.anchor}' never varies. Name another feature.")
        if self.method == "auto":
            scorer = Scorer.prepare(background, vectors, anchor)
            return AutoMethod(background, scorer, self.r, self.alpha)
        if vectors is None:
            vectors = learn_embeddings(background, self.dimensions)
        return PaperMethod(background, vectors, anchor, self.penalty, self.r, self.alpha)
