"""The `arviz` that pip gives, which is release 0 on Python 3.11 and release 1 on later ones, takes a posterior."""

import sys

import arviz as az
import arviz_stats
import pytest
from matplotlib import pyplot

import recalibrax as rx


def test_summary_trace_and_loo(binary_posterior):
    summary = az.summary(binary_posterior.idata, round_to="none")
    assert float(summary.loc["slope", "mean"]) == pytest.approx(binary_posterior.slope)
    az.plot_trace(binary_posterior.idata, var_names=["intercept", "slope"])
    assert any(
        len(line.get_ydata()) == binary_posterior.record.values.shape[1]
        for axes in pyplot.gcf().axes
        for line in axes.lines
    )
    pyplot.close("all")
    loo = az.loo(binary_posterior.to_arviz(log_likelihood=True))
    elpd = loo["elpd_loo"] if az.__version__.startswith("0.") else loo.elpd
    assert elpd == pytest.approx(binary_posterior.loo().elpd, abs=0.01)


def test_arviz_stats_takes_the_same_object(binary_posterior):
    summary = arviz_stats.summary(binary_posterior.idata, round_to="none")
    assert float(summary.loc["slope", "mean"]) == pytest.approx(binary_posterior.slope)


def test_netcdf_names_its_extra(binary_posterior, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    with pytest.raises(rx.InputError, match=r"pip install '\.\[netcdf\]'"):
        binary_posterior.to_netcdf(tmp_path / "draws.nc")
