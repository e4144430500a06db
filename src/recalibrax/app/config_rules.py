"""Rules that span a configuration's keys. A key that would have no effect is refused, since its author expected one."""

from recalibrax.app.config import CensoringSection, Config, as_list, labelled
from recalibrax.host.base.errors import InputError


def check_rules(config: Config) -> None:
    """Refuse the first rule that is broken."""
    if (config.outcome is None) == (config.history is None):
        raise InputError("give either [outcome] or [history], and not both.")
    _check_history(config)
    _check_target(config)
    _check_censoring(config)
    _check_update(config)
    _check_horizons(config)


def _check_history(config: Config) -> None:
    history = config.history
    if history is None:
        if config.target.landmark:
            raise InputError("`target.landmark` needs a [history].")
        if config.holdout and config.holdout.history:
            raise InputError("`holdout.history` needs a [history].")
        return
    if config.kind in (None, "observed"):
        raise InputError("with [history], `target.kind` must be 'first_transition' or 'state_occupied'.")
    if config.target.origin is None:
        raise InputError("with [history], `target.origin` must name the state that the predictions start from.")
    if not config.data.id:
        raise InputError("with [history], `data.id` must name the column that links the two files.")
    if (history.initial is not None) != (history.layout == "start_stop"):
        raise InputError("`history.initial` and `history.layout = 'start_stop'` go together.")
    if history.states and history.layout != "mstate":
        raise InputError("`history.states` is for `history.layout = 'mstate'`.")


def _check_target(config: Config) -> None:
    if config.target.kind not in (None, config.kind):
        raise InputError(f"[outcome] makes `target.kind` {config.kind!r}. Another kind needs a time, or a [history].")
    if config.kind == "observed":
        states_censoring = config.outcome is not None and config.outcome.censored is not None
        if config.censoring != CensoringSection() or config.horizons or states_censoring:
            raise InputError("[censoring], [[horizons]] and `outcome.censored` need `outcome.time`.")
        return
    if config.target.horizon is None:
        raise InputError("`target.horizon` is needed: the time by which the risks are predicted.")
    if config.outcome and config.outcome.complete:
        raise InputError("`outcome.complete` states that no time is needed, so give it or `outcome.time`.")


def _check_censoring(config: Config) -> None:
    censoring = config.censoring
    if bool(censoring.covariates) != (censoring.model == "cox"):
        raise InputError("`censoring.covariates` and `censoring.model = 'cox'` go together.")
    if bool(censoring.weights) != (censoring.model == "known"):
        raise InputError("`censoring.weights` and `censoring.model = 'known'` go together.")
    if censoring.weights and (censoring.strata or config.horizons):
        raise InputError("known censoring weights take no `censoring.strata`, and hold for one horizon only.")
    if not set(as_list(censoring.categorical)) <= set(as_list(censoring.covariates)):
        raise InputError("`censoring.categorical` may list only `censoring.covariates`.")


def _check_update(config: Config) -> None:
    update = config.update
    if update.firth and update.method == "shrunk":
        raise InputError("`update.firth` is for `update.method = 'maximum_likelihood'`.")
    if update.groups and (update.method != "shrunk" or config.posterior):
        raise InputError("`update.groups` is for the shrunken update. With [posterior], set `posterior.groups`.")
    if config.cross_validation.folds == 1:
        raise InputError("`cross_validation.folds` must be 2 or more, or 0 to skip it.")


def _check_horizons(config: Config) -> None:
    for other in config.horizons:
        if set(map(config.label, other.predictions)) != set(labelled(config.predictions)):
            raise InputError("each of [[horizons]] needs the labels of [predictions].")
    horizons = [config.target.horizon, *(other.horizon for other in config.horizons)]
    if len(set(horizons)) < len(horizons):
        raise InputError("each of [[horizons]] needs a `horizon` of its own.")
