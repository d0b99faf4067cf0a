import pytest

from app.core.errors import ApiError
from app.planning.catalog import Catalog, ServedModel

NANO, REASON2 = "nvidia/Cosmos3-Nano", "nvidia/Cosmos-Reason2-2B"
REASONERS = [ServedModel(name, "reasoner") for name in (REASON2, NANO, "twin", "Twin")]
CATALOG = Catalog([*REASONERS, ServedModel("first", "generator"), ServedModel(NANO, "generator")], {"Sora-2": NANO})


@pytest.mark.parametrize(
    ("name", "role", "served"),
    [
        ("nvidia/cosmos-reason2-2b", "reasoner", REASON2),
        ("nvidia/nvidia/cosmos-reason2-2b", "reasoner", REASON2),
        ("nvidia/cosmos3-nano-reasoner", "reasoner", NANO),
        ("NVIDIA/Cosmos3-Nano-Generator", "generator", NANO),
        ("Twin", "reasoner", "Twin"),
        ("sora-2", "generator", NANO),
        ("DALL-E-3", "generator", "first"),
    ],
)
def test_a_name_is_found_in_any_case_and_as_nim_spells_it(name, role, served):
    assert CATALOG.resolve(name, role) == served


@pytest.mark.parametrize(
    ("name", "role", "status"),
    [
        ("nvidia/cosmos3-super-reasoner", "reasoner", 404),
        ("first-reasoner", "reasoner", 404),
        ("TWIN", "reasoner", 404),
        ("nvidia/cosmos3-nano-reasoner", "generator", 400),
    ],
)
def test_no_other_model_answers_in_its_place(name, role, status):
    with pytest.raises(ApiError) as refusal:
        CATALOG.resolve(name, role)
    assert refusal.value.status == status
