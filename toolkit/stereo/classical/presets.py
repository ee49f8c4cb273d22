"""The presets that are recipes."""

from toolkit.stereo.classical.recipe import Recipe


def census_sgm() -> Recipe:
    return Recipe(
        cost="census",
        selection={"semi-global": {"penalties": "contrast"}},
        refinement=["left-right", "sub-pixel", "median", "hole-filling"],
    )
