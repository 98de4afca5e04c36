"""GEPA's search over the lists of one section. It never sees the holdout."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from ..contracts.cases import Case, Grade
from ..contracts.records import Section
from ..jobs.retrying import retried
from ..learning.consensus import PROPOSAL_LISTS
from ..reflectors.model import BadReply
from ..reflectors.writer import Writer, excerpt
from .evaluators import Evaluator

# Pitfalls are not among them: they follow the Lessons.
PARTS = ("steps", *(name for name in PROPOSAL_LISTS if name != "steps"))
LONGEST_WAIT = 120

Parts = dict[str, str]
Trial = tuple[Case, Grade]


class Search:
    """GEPA's adapter, stopper and logger."""

    def __init__(
        self,
        start: Section,
        document_of: Callable[[Section], bytes],
        evaluator: Evaluator,
        writer: Writer,
    ) -> None:
        self._start, self._document_of = start, document_of
        self._evaluator, self._writer = evaluator, writer
        self.rounds = self.refused = 0
        self.trouble: Exception | None = None

    def best(self, feedback: list[Case], validation: list[Case], rounds: int, seed: int) -> Section:
        def done(gepa_state: Any) -> bool:
            # A batch with nothing to mend uses no round, so the turns are bounded too.
            idle = gepa_state.i > (rounds + 1) * len(feedback)
            solved = max(gepa_state.program_full_scores_val_set) >= 1
            return bool(self.trouble or self.rounds >= rounds or idle or solved)

        adapter: Any = self
        result: Any = optimize(
            seed_candidate={part: "\n".join(getattr(self._start, part)) for part in PARTS},
            trainset=feedback,
            valset=validation,
            adapter=adapter,
            stop_callbacks=done,
            logger=self,
            seed=seed,
        )
        return self._section(result.best_candidate)

    def evaluate(
        self, batch: list[Case], candidate: Parts, capture_traces: bool = False
    ) -> EvaluationBatch[Trial, None]:
        document = self._document_of(self._section(candidate))
        trials = [(case, self._evaluator.grade(document, case)) for case in batch]
        return EvaluationBatch([None] * len(batch), [grade.score for _, grade in trials], trials)

    def make_reflective_dataset(
        self, candidate: Parts, batch: EvaluationBatch[Trial, None], parts: list[str]
    ) -> dict[str, list[dict[str, Any]]]:
        shown = [
            {
                "case": excerpt(json.dumps(case.record, ensure_ascii=False)),
                "score": grade.score,
                "feedback": excerpt(grade.feedback),
            }
            for case, grade in batch.trajectories or ()
        ]
        return dict.fromkeys(parts, shown)

    def propose_new_texts(
        self, candidate: Parts, trials: Mapping[str, Sequence[dict[str, Any]]], parts: list[str]
    ) -> Parts:
        section, shown = self._section(candidate), trials[parts[0]]
        part = parts[0] if len(section.steps) >= 2 else "steps"
        document = self._document_of(section).decode("utf-8-sig", "replace")
        self.rounds += 1
        try:
            lines = retried(
                lambda: self._writer.rewrite(document, section, part, shown), LONGEST_WAIT
            )
        except BadReply:
            self.refused += 1
            return {}
        except Exception as error:  # GEPA would swallow it, and ask again
            self.rounds -= 1
            self.trouble = error
            return {}
        return {part: "\n".join(lines)}

    def log(self, message: str) -> None:
        """GEPA's messages quote texts and cases, so they are dropped."""

    def _section(self, parts: Parts) -> Section:
        lists: dict[str, Any] = {
            part: text.split("\n") if text else [] for part, text in parts.items()
        }
        return replace(self._start, **lists)
