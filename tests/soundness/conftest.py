QUICK_SEEDS = 120
SEEDS_PER_METHOD_CASE = 15
ONCE_FAILED = {9912}


def pytest_addoption(parser):
    text = "how many random combinations to try; beyond the default they compile more kernels"
    parser.addoption("--seeds", type=int, default=QUICK_SEEDS, help=text)


def pytest_generate_tests(metafunc):
    if "is_quick" in metafunc.fixturenames:
        seeds = sorted({*range(metafunc.config.getoption("seeds")), *ONCE_FAILED})
        if "method" in metafunc.fixturenames:
            seeds = [seed for seed in seeds if seed % SEEDS_PER_METHOD_CASE == 0]
        cases = [(seed, seed < QUICK_SEEDS) for seed in seeds]
        metafunc.parametrize(("seed", "is_quick"), cases, ids=map(str, seeds))
