import matplotlib
import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def offscreen():
    matplotlib.use("Agg")
    yield
    plt.close("all")
