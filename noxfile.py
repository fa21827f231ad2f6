"""Development tasks. `nox` alone runs what CI runs."""

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["check"]
PROJECT = nox.project.load_toml()
PYTEST = ("pytest", "-n", "auto", "--maxprocesses", "8")


def install(session: nox.Session, *groups: str, pins: tuple[str, ...] = ()) -> None:
    session.install(
        "-e", ".[files,geo,dask]", *nox.project.dependency_groups(PROJECT, *groups), *pins
    )


@nox.session
def check(session: nox.Session) -> None:
    """Run ruff, mypy and the tests."""
    install(session, "test", "simulator", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run(*PYTEST, *session.posargs)


@nox.session(python=["3.11", "3.14"])
def tests(session: nox.Session) -> None:
    """Run the tests on the oldest Python, and the newest for which all extras have wheels."""
    install(session, "test", "simulator")
    session.run(*PYTEST, *session.posargs)


@nox.session(python="3.11")
def oldest(session: nox.Session) -> None:
    """Run the tests with the oldest versions that the project declares."""
    extras = PROJECT["project"]["optional-dependencies"]
    declared = [*PROJECT["project"]["dependencies"]]
    for extra in "cli", "clouds", "excel", "layers", "dask":
        declared += extras[extra]
    lowest = [needed.split(",<")[0].replace(">=", "==") for needed in declared if ">=" in needed]
    pins = (*(f"{pin}.*" for pin in lowest), "cupy-cuda13x==14.2.*", "pandas==2.2.*")
    install(session, "test", "simulator", pins=pins)
    # The simulated device cannot take this CuPy, so its tests may be skipped even in CI.
    session.run(*PYTEST, *session.posargs, env={"CI": None})


@nox.session
def simulated(session: nox.Session) -> None:
    """Run all GPU tests on the simulated device, then the quick ones with checks of overflow."""
    install(session, "test", "simulator")
    without_cards = {"CUDA_VISIBLE_DEVICES": "", "CI": "true"}
    for options in ("-m", "gpu"), ("-m", "gpu and not slow", "--trap-overflows"):
        session.run(*PYTEST, *options, *session.posargs, env=without_cards)


@nox.session
def model(session: nox.Session) -> None:
    """Run the test that downloads a real sentence encoder, and needs PyTorch."""
    session.install("-e", ".[embeddings]", *nox.project.dependency_groups(PROJECT, "test"))
    session.run("pytest", "tests/text/test_embeddings.py::test_a_real_model")


@nox.session
def bertopic(session: nox.Session) -> None:
    """Run BERTopic on Banking77, which must be in the folder that GPUDBSCAN_DATA names."""
    peers = "torch==2.13.0", "bertopic>=0.17", "hdbscan"
    session.install("-e", ".", *peers, *nox.project.dependency_groups(PROJECT, "test"))
    session.run("pytest", "-s", "tests/hdbscan/test_bertopic.py")


@nox.session
def slow(session: nox.Session) -> None:
    """Run the tests on large inputs, which need about 12 GB of memory."""
    install(session, "test", "simulator")
    session.run("pytest", "-m", "slow", *session.posargs)


@nox.session
@nox.parametrize("name", [nox.param(name, id=name) for name in ("aarch64", "wine", "x86")])
def platforms(session: nox.Session, name: str) -> None:
    """Install the package on an emulated platform, and compare its labels with this machine's."""
    session.install("pip", *PROJECT["project"]["dependencies"])
    work = session.cache_dir / name
    session.run("bash", f"tests/platforms/{name}.sh", str(work), external=True)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Install the peers and run the benchmarks; arguments follow `--`."""
    peers = (
        "dbscan",
        "scikit-learn-intelex",
        "hdbscan",
        "hdbscan-rs",
        "fast_hdbscan",
        "fast-plscan",
        "genieclust",
        "quitefastmst",
    )
    session.install("-e", ".[files,dask]", "pandas", *peers, "torch==2.13.0", "setuptools", "ninja")
    session.install("--no-build-isolation", "--no-deps", "dbscan-torch==0.2.0")
    session.run("python", "-m", "benchmarks", *session.posargs)
