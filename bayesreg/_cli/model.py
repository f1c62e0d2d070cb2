"""The flags that choose a model, and the model that they choose."""

import argparse
from dataclasses import fields
from typing import Any

from .._util.errors import InputError
from ..models import CATALOGUE, FAMILY_CATALOGUE, FLAGS, model_class


def add_model_flags(fit: argparse.ArgumentParser) -> None:
    columns: dict[str, Any] = {"metavar": "COL", "nargs": "+", "action": "extend", "default": []}
    add = fit.add_argument_group("model").add_argument
    add(
        "--model",
        choices=CATALOGUE,
        default="lasso",
        help="the prior on the coefficients (default: lasso)",
    )
    uses = ", ".join(f"{name} for {use}" for name, (_, use) in FAMILY_CATALOGUE.items())
    add("--family", choices=("gaussian", *FAMILY_CATALOGUE), help=f"{uses} (default: gaussian)")
    add(
        "--hurdle-terms",
        metavar="F",
        help="for counts or amounts with many zeros: the terms, such as 'a + b' or '1', that "
        "predict whether the response is above zero",
    )
    for name, (metavar, text) in FLAGS.items():
        add(f"--{name.replace('_', '-')}", type=float, metavar=metavar, help=text)
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="apply the prior to columns of unit sd (default: unless λ or s is given)",
    )
    add("--unpenalized", **columns, help="columns or terms to leave unpenalised, with a flat prior")
    add(
        "--positive",
        metavar="COL",
        nargs="*",
        action="extend",
        help="keep the coefficients of these columns or terms at or above zero (default: of all "
        "that are penalised, or of all under least squares)",
    )
    add("--treatment", metavar="COL", help="the column whose effect is under study")
    add(
        "--sigma", type=_sigma, metavar="S", help="the noise sd, or its prior: 'jeffreys' or 'flat'"
    )
    add("--dispersion", type=float, metavar="A", help="fix the dispersion of a family that has one")
    add("--ar1", action="store_true", help="autocorrelated errors, which follow an AR(1) process")
    add("--time", metavar="COL", help="the times for --ar1 (default: the order of the rows)")
    add("--series", metavar="COL", help="the column that separates independent series for --ar1")
    add("--robust", action="store_true", help="Student-t noise, which discounts outliers")
    add(
        "--noise-terms",
        metavar="F",
        help="heteroscedastic noise: let its sd depend on these terms, such as 'a + b'",
    )
    add(
        "--scatter", action="store_true", help="learn a between-row sd τ in addition to --row-sigma"
    )


def _sigma(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def chosen_model(arguments: argparse.Namespace) -> Any:
    from ..models.hurdle import HURDLES, Hurdle
    from ..models.noise import AR1Noise, NormalNoise, StudentNoise

    kind = model_class(arguments.model)
    noise = StudentNoise if arguments.robust else NormalNoise
    options: dict[str, Any] = {
        "noise": noise(scatter=arguments.scatter, terms=arguments.noise_terms)
    }
    if arguments.ar1:
        if arguments.robust or arguments.scatter:
            raise InputError("--ar1 cannot be combined with --robust or --scatter.")
        options["noise"] = AR1Noise(arguments.time, arguments.series, terms=arguments.noise_terms)
    elif arguments.time or arguments.series:
        raise InputError("--time and --series describe autocorrelated errors, so give --ar1 too.")
    shared = "family", "standardize", "unpenalized", "treatment", "sigma", "dispersion"
    given = {name: getattr(arguments, name) for name in (*FLAGS, *shared)}
    given["positive"] = True if arguments.positive == [] else arguments.positive
    if arguments.hurdle_terms is not None:
        if arguments.family not in HURDLES:
            raise InputError(f"--hurdle-terms needs --family {' or '.join(HURDLES)}.")
        given["family"] = Hurdle(arguments.family, arguments.hurdle_terms)
    for name, value in given.items():
        if value not in (None, []):
            if name not in (field.name for field in fields(kind)):
                raise InputError(
                    f"--{name.replace('_', '-')} has no meaning for --model {arguments.model}."
                )
            options[name] = value
    return kind(**options)


def needs_rows(model: Any) -> bool:
    return not model.noise._plain
