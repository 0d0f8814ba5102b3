"""Searching a few settings for the best on validation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Point = dict[str, Any]

LEAST_GAIN = 0.002  # of the merit: a smaller one is noise, and the settings stay as they were


class Search:
    """Each setting takes one of its values, which are given in order."""

    def __init__(self, start: Point, values: Mapping[str, Sequence[Any]], merit: Callable[[Point], float]) -> None:
        self.values = {name: [*([] if start[name] in own else [start[name]]), *own] for name, own in values.items()}
        self.best, self._merit, self._tried = start, merit, [(start, merit(start))]

    def measured(self, point: Point) -> float:
        for tried, merit in self._tried:
            if tried == point:
                return merit
        merit, record = self._merit(point), self.measured(self.best)
        self._tried.append((point, merit))
        if merit > record + LEAST_GAIN * abs(record):
            self.best = point
        return merit

    def sweep(self) -> None:
        """Try every value of one setting at a time."""
        for name, values in self.values.items():
            for value in values:
                self.measured(self.best | {name: value})

    def explore(self, trials: int, seed: int, among: Sequence[str] | None = None) -> None:
        """Change several settings at once, as Optuna's TPE suggests from all that has been tried."""
        names = [name for name in self.values if among is None or name in among]
        if not trials or len(names) < 2:
            return
        import optuna

        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce each study
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=4)
        )
        optuna.logging.set_verbosity(verbosity)
        space: Any = {name: optuna.distributions.IntDistribution(0, len(self.values[name]) - 1) for name in names}
        for point, merit in self._tried:
            if all(value == self.best[name] for name, value in point.items() if name not in names):
                places = {name: self.values[name].index(point[name]) for name in names}
                study.add_trial(optuna.trial.create_trial(params=places, distributions=space, value=merit))
        for _ in range(trials):
            trial = study.ask(space)
            study.tell(
                trial, self.measured(self.best | {name: self.values[name][trial.params[name]] for name in names})
            )
