"""The problem behind a saved model, which keeps its learner's name and settings but no rows."""

from margins._model.record import TrainingRecord

_MARGIN = "yᵢ f(xᵢ)"
_OBJECTIVES = {
    "HardMargin": f"½‖w‖²,  subject to  {_MARGIN} ≥ 1",
    "SoftMargin": f"½‖w‖² + Σᵢ Cᵢ max(0, 1 − {_MARGIN})",
    "NuMargin": f"½‖w‖² − νρ + (1/n) Σᵢ max(0, ρ − {_MARGIN}),  with ρ ≥ 0",
    "Logistic": "½‖w‖² − Σᵢ Cᵢ log P(yᵢ | xᵢ),  where f gives the logarithm of the odds",
    "Regression": "½‖w‖² + Σᵢ Cᵢ max(0, |yᵢ − f(xᵢ)| − ε)",
    "Quantile": "½‖w‖² + Σᵢ Cᵢ max(τ (yᵢ − f(xᵢ)), (τ − 1) (yᵢ − f(xᵢ)))",
    "OneClass": "½‖w‖² + b + (1/(νn)) Σᵢ max(0, −f(xᵢ))",
}
_STRATEGIES = {"ovo": "each pair of classes", "ovr": "each label against the other rows"}


def objective(record: TrainingRecord) -> str | None:
    """What the learner minimised, if it is one of the usual ones."""
    if (formula := _OBJECTIVES.get(record.learner)) is None:
        return None
    formula = (
        formula.replace("½‖w‖²", "‖w‖₁") if record.settings.get("penalty") == "l1" else formula
    )
    return f"minimise  {formula}{'²' * str(record.settings.get('loss')).startswith('squared')}"


def legend(record: TrainingRecord) -> str:
    """What the symbols of `objective` mean."""
    said = (
        "The score of a row x is f(x) = w·φ(x) + b, where φ stands for the kernel's features. The "
        "first term keeps the model simple, and the rest fits it to the training rows xᵢ."
    )
    if "C" in record.settings:
        said += " Cᵢ is the price of an error: C, times any weight of the row."
    if each := _STRATEGIES.get(str(record.settings.get("strategy"))):
        said += f" One such problem was solved for {each}."
    if "flagged" in record.settings:
        said += " Then b was moved, so that the share named “flagged” of held-out rows has f < 0."
    return said
