"""What is compared: the data, the estimators on each side, and the targets."""

from dataclasses import dataclass, field

# Dotted keys of a `[design]` table, with their values as TOML.
Design = dict[str, object]

# The most that answers may differ, in standard errors.
SAME_ESTIMATOR = 1e-4
# Neither side searches, so only rounding parts them.
SAME_FORMULA = 1e-8
# stpm2 stops its search earlier, and with a lognormal frailty it has fewer nodes.
SAME_SPLINE = 0.01
SAME_SPLINE_WITH_FRAILTY = 0.05
# coxme stops early, and from 50 clusters on it drops part of its information matrix.
SAME_APPROXIMATION = 0.3
# An exact likelihood beside Laplace's approximation, which is biased in small clusters.
RELATED_ESTIMATOR = 2.0
# That bias stays as pairs are added, while the standard errors shrink.
RELATED_ESTIMATOR_IN_MANY_PAIRS = 4.0
# A fit with most strata missing beside the fit with none missing.
FULL_DATA = 3.0


@dataclass(frozen=True)
class Model:
    """A model, in parts from which each program's formula is built."""

    fixed: tuple[str, ...] = ("x",)
    effects: str = "none"  # or another key of `random` below
    strata: str = ""
    response: str = "Surv(time, status)"

    def formula(self) -> str:
        random = {
            "none": [],
            "shared": ["(1 | cluster)"],
            "independent": ["(1 + x || cluster)"],
            "correlated": ["(1 + x | cluster)"],
            "nested": ["(1 | cluster/subcluster)"],
            "crossed": ["(1 | cluster)", "(1 | surgeon)"],
        }
        strata = [f"strata({self.strata})"] if self.strata else []
        terms = [*self.fixed, *strata, *random[self.effects]]
        return f"{self.response} ~ {' + '.join(terms)}"


@dataclass(frozen=True)
class Pairing:
    """One row of a table: an estimator of survmc beside a function of peers.R."""

    kind: str
    peer: str
    target: float
    tolerance: float


@dataclass(frozen=True)
class Case:
    """Data sets of one design, and everything that is fitted to them."""

    name: str
    design: Design
    model: Model
    pairings: list[Pairing]
    settings: Design = field(default_factory=dict)
    # Replications before those compared. A study's first fits meet empty buffers and cold caches.
    warm_up: int = 3
    estimands: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    """A whole study, beside the function of studies.R that has its name."""

    name: str
    peer: str
    design: Design
    method: Design
    replications: int
    peer_replications: int
    target: float
    # Whether the time spent in fits is left out, to leave the harness's own.
    harness_only: bool = False


EXPONENTIAL = '{ kind = "exponential", rate = 0.077 }'
NORMAL = '{ kind = "normal" }'
TRIAL: Design = {
    "baseline": EXPONENTIAL,
    "censoring": '{ kind = "uniform", max = 20.0 }',
    "covariates.x": '{ kind = "bernoulli" }',
    "beta.x": 0.7,
}
CENSORED: Design = {"censoring": '{ kind = "uniform", proportion = 0.95 }'}
SLOPE: Design = {"var.x": 0.8}
EXPONENTIAL_FIT: Design = {"baseline": '"exponential"'}


def subjects(count: int) -> Design:
    return {"kind": '"cox"', "subjects": count, **TRIAL}


def clusters(count: int, size: object, variance: float = 0.4) -> Design:
    sizes = {"clusters": count, "cluster_size": size}
    return {"kind": '"frailty"', **sizes, **TRIAL, "var.intercept": variance}


def stratified(design: Design, count: int) -> Design:
    rest = {key: value for key, value in design.items() if key != "baseline"}
    return rest | {"baselines": f"[{', '.join([EXPONENTIAL] * count)}]"}


def with_gamma_frailty(design: Design) -> Design:
    rest = {key: value for key, value in design.items() if key != "var.intercept"}
    return rest | {"frailty": f'{{ kind = "gamma", var = {design["var.intercept"]} }}'}


def widened(design: Design, count: int) -> tuple[Design, tuple[str, ...]]:
    """The design with normal covariates added, up to `count` in all, and their names."""
    added = [f"w{index}" for index in range(1, count)]
    for name in added:
        design = design | {f"covariates.{name}": NORMAL, f"beta.{name}": 0.1}
    return design, ("x", *added)


def cox_cases() -> list[Case]:
    def case(
        name: str,
        design: Design,
        model: Model | None = None,
        target: float = 2,
        peer: str = "coxph.fit",
    ) -> Case:
        pairing = Pairing("cox", peer, target, SAME_ESTIMATOR)
        warm_up = 3 if design.get("subjects") == 100_000 else 100
        return Case(name, design, model or Model(), [pairing], warm_up=warm_up)

    def wide(count: int) -> Case:
        design, names = widened(subjects(2331), count)
        return case(f"2,331 rows, {count} covariates", design, Model(names))

    tied: Design = {"kind": '"r"', "file": '"studies.R"', "function": '"tied_trial"'}
    twenty = stratified(clusters(37, 63, 0), 20)
    return [
        case("500 rows", subjects(500)),
        case("2,331 rows", subjects(2331), target=5),
        case("100,000 rows", subjects(100_000)),
        wide(5),
        wide(30),
        case("2,331 rows, 20 distinct times", tied),
        case("2,331 rows, 95% censored", subjects(2331) | CENSORED),
        case("2,331 rows, 20 strata", twenty, Model(strata="stratum")),
        case("1,000 matched pairs", clusters(1000, 2), Model(strata="cluster")),
        case(
            "1,000 subjects, recurrent events",
            subjects(1000) | {"max_events": 4},
            Model(response="Surv(start, stop, status)"),
            peer="agreg.fit",
        ),
        Case(
            "300 × 20, a coefficient for each cluster",
            clusters(300, 20),
            Model(("x", "factor(cluster)")),
            [Pairing("cox", "coxph", 100, SAME_ESTIMATOR)],
        ),
    ]


def exponential_cases() -> list[Case]:
    def case(name: str, design: Design, *rows: tuple[str, float, float]) -> Case:
        pairings = [
            Pairing(kind, peer, target, RELATED_ESTIMATOR)
            for peer, saem, quadrature in rows
            for kind, target in [("saem", saem), ("quadrature", quadrature)]
        ]
        model = Model(effects="independent")
        return Case(name, design | SLOPE, model, pairings, EXPONENTIAL_FIT)

    summed = ("glmmTMB, summed", 10, 10)
    continuous = clusters(100, 10) | {"covariates.x": NORMAL}
    return [
        case("37 × 63", clusters(37, 63), ("glmmTMB", 200, 500), summed),
        case("500 × 4", clusters(500, 4), ("glmmTMB", 60, 200), summed),
        case("10 × 5,000", clusters(10, 5000), summed),
        case("10,000 × 2", clusters(10_000, 2), summed),
        case("100 × 10, continuous slope", continuous, ("glmmTMB", 10, 10)),
        case(
            "40 × 500, continuous slope",
            clusters(40, 500) | {"covariates.x": NORMAL},
            ("glmmTMB", 10, 10),
        ),
    ]


def unspecified_cases() -> list[Case]:
    def case(
        name: str,
        design: Design,
        model: Model,
        target: float = 10,
        penalised: float = 0,
        gap: float = RELATED_ESTIMATOR,
    ) -> Case:
        pairings = [
            Pairing("saem", "coxme", target, gap),
            Pairing("quadrature", "coxme", target, gap),
            Pairing("penalised", "coxme", max(target, penalised), SAME_APPROXIMATION),
        ]
        return Case(name, design, model, pairings)

    slopes, shared = Model(effects="independent"), Model(effects="shared")
    unequal = clusters(100, '{ kind = "gamma", mean = 30, cv = 2.0 }')
    wide, names = widened(clusters(100, 20), 30)
    gamma = with_gamma_frailty(clusters(37, 63, 0.5))
    nested = clusters(20, 10) | {"subclusters": 10, "var.subcluster.intercept": 0.2}
    crossed: Design = {"kind": '"r"', "file": '"studies.R"', "function": '"crossed"'}
    sparse = [
        Pairing("quadrature", "coxme", 10, RELATED_ESTIMATOR),
        Pairing("penalised", "coxme", 100, SAME_APPROXIMATION),
    ]
    return [
        case("model (4), 37 × 63", clusters(37, 63) | SLOPE, slopes, 300),
        case("model (4), 100 × 10", clusters(100, 10) | SLOPE, slopes, 500),
        case(
            "correlated continuous slope, 20 × 30",
            clusters(20, 30) | SLOPE | {"covariates.x": NORMAL},
            Model(effects="correlated"),
        ),
        case("shared, 500 × 4", clusters(500, 4), shared, 20),
        case("shared, 10 × 5,000", clusters(10, 5000), shared),
        case(
            "shared, 10,000 × 2",
            clusters(10_000, 2),
            shared,
            gap=RELATED_ESTIMATOR_IN_MANY_PAIRS,
        ),
        case("shared, 100 very unequal", unequal, shared),
        case("shared, 100 × 20, variance 0", clusters(100, 20, 0), shared),
        case("shared, 100 × 40, 95% censored", clusters(100, 40) | CENSORED, shared),
        case("shared, 100 × 20, 30 covariates", wide, Model(names, "shared")),
        case(
            "shared, 100 × 20, 20 strata",
            stratified(clusters(100, 20), 20),
            Model(effects="shared", strata="stratum"),
            penalised=20,
        ),
        Case("nested, 20 × 10 × 10", nested, Model(effects="nested"), sparse),
        Case("crossed, 20 by 40", crossed, Model(effects="crossed"), sparse),
        Case(
            "gamma, 37 × 63",
            gamma,
            shared,
            [
                Pairing(kind, "coxph, frailty()", 20, SAME_APPROXIMATION)
                for kind in ["saem", "quadrature"]
            ],
            {"frailty": '"gamma"'},
        ),
    ]


def strata_cases() -> list[Case]:
    design: Design = {
        "kind": '"strata"',
        "subjects": 1000,
        "baselines": '[{ kind = "exponential", rate = 0.3 },'
        ' { kind = "exponential", rate = 3.0 }]',
        "censoring": '{ kind = "uniform", max = 5.0, end = 3.0 }',
        "covariates.x": NORMAL,
        "covariates.w": NORMAL,
        "correlation.x.w": 0.9,
        "beta.x": 0.7,
        "gamma.2": "{ intercept = 0.0, w = 2.0 }",
        "missing.proportion": 0.6,
    }
    # At most 1 ms and 5 ms on a machine where coxph.fit takes 0.23 ms.
    pairings = [
        Pairing(kind, "coxph.fit, full data", 0.23 / allowed, FULL_DATA)
        for kind, allowed in [("sieve", 1), ("npmle", 5)]
    ]
    model, settings = Model(strata="stratum"), {"stratum_model": '"w"'}
    return [Case("1,000 rows, 60% missing", design, model, pairings, dict(settings))]


def parametric_cases() -> list[Case]:
    # As in the study of Gasparini and others.
    follow_up: Design = {
        "baseline": '{ kind = "weibull", rate = 0.5, shape = 0.8 }',
        "censoring": '{ kind = "administrative", end = 5 }',
        "beta.x": -0.5,
    }
    spline: Design = {"baseline": '"spline"'}

    def plain(name: str, pairing: Pairing, settings: Design) -> Case:
        design = subjects(1500) | follow_up
        return Case(f"{name}, 1,500 rows", design, Model(), [pairing], settings, 100)

    def shared(law: str, count: int, size: int, target: float) -> Case:
        design = clusters(count, size, 0.75) | follow_up
        if law == "gamma":
            design = with_gamma_frailty(design)
        return Case(
            f"spline, {law} frailty, {count} × {size}",
            design,
            Model(effects="shared"),
            [Pairing("quadrature", f"stpm2, {law}", target, SAME_SPLINE_WITH_FRAILTY)],
            spline | {"frailty": f'"{law}"'},
            warm_up=20,
        )

    return [
        plain("Weibull", Pairing("parametric", "survreg.fit", 15, SAME_ESTIMATOR), {}),
        plain("spline", Pairing("parametric", "stpm2", 100, SAME_SPLINE), spline),
        *(
            shared(law, count, size, target)
            for law, target in [("gamma", 100), ("lognormal", 300)]
            for count, size in [(750, 2), (20, 150)]
        ),
    ]


def nonparametric_cases() -> list[Case]:
    def case(
        name: str, design: Design, model: Model, kind: str, peer: str, *estimands: str
    ) -> Case:
        pairing = Pairing(kind, peer, 100, SAME_FORMULA)
        return Case(name, design, model, [pairing], {}, 100, estimands)

    four = stratified(clusters(20, 30, 0), 4)
    return [
        case("600 rows", subjects(600), Model(), "logrank", "survdiff"),
        case(
            "600 rows, 4 strata", four, Model(strata="stratum"), "logrank", "survdiff"
        ),
        case(
            "restricted means, 600 rows",
            subjects(600),
            Model(),
            "kaplan-meier",
            "survfit",
            "rmst.x@10",
        ),
    ]


GROUPS = {
    "The Cox model": cox_cases(),
    "Model (4), exponential baseline": exponential_cases(),
    "Frailty, unspecified baseline": unspecified_cases(),
    "Missing strata": strata_cases(),
    "Weibull and spline baselines": parametric_cases(),
    "Log-rank tests and Kaplan–Meier curves": nonparametric_cases(),
}

COX: Design = {"kind": '"cox"'}
SAEM: Design = {"kind": '"saem"'}
MODEL_4 = clusters(37, 63) | SLOPE
TINY = subjects(10) | {"covariates.x": NORMAL, "censoring": '"none"'}
EVENT_DRIVEN = subjects(600) | {
    "censoring": '{ kind = "administrative", accrual = 6, events = 450 }',
    "dropout": "{ rate = 0.006 }",
    "covariates.x": '"balanced"',
    "beta.x": '{ kind = "piecewise", cuts = [6], values = [0, -0.36] }',
}
STUDIES = [
    Study("`cox`, 500 rows", "SimDesign, coxph", subjects(500), COX, 40_000, 400, 100),
    Study(
        "`saem`, 37 × 63, exponential",
        "SimDesign, glmmTMB",
        MODEL_4,
        SAEM | EXPONENTIAL_FIT,
        2000,
        15,
        300,
    ),
    Study("`saem`, 37 × 63, unspecified", "a loop, coxme", MODEL_4, SAEM, 500, 3, 500),
    Study(
        "`logrank`, 600 rows, stopped at 450 events",
        "one call of survdiff",
        EVENT_DRIVEN,
        {"kind": '"logrank"'},
        100_000,
        500,
        50,
    ),
    Study("the harness alone", "SimDesign, mean", TINY, COX, 200_000, 5000, 50, True),
]
