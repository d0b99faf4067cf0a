"""The bodies whose actions Cosmos3 was trained on."""

from typing import NamedTuple


class Embodiment(NamedTuple):
    domain_id: int
    widths: tuple[int, ...] = ()
    """The numbers in one action. The first is the usual one, and none means that it depends on the data set."""


def _named(embodiment: Embodiment, *names: str) -> dict[str, Embodiment]:
    return dict.fromkeys(names, embodiment)


EMBODIMENTS = {
    "no_action": Embodiment(0),
    "av": Embodiment(1, (9,)),
    "camera_pose": Embodiment(2, (9,)),
    "hand_pose": Embodiment(3),
    "pusht": Embodiment(4, (2,)),
    "libero": Embodiment(5, (10, 7, 13)),
    "umi": Embodiment(6, (10,)),
    "bridge_orig_lerobot": Embodiment(7, (10,)),
    # NVIDIA's DROID policy checkpoint predicts seven joints and the gripper.
    "droid_lerobot": Embodiment(8, (10, 8)),
    "robomind-franka": Embodiment(8, (10,)),
    **_named(Embodiment(9, (30,)), "galbot", "embodiment_b"),
    "robomind-franka-dual": Embodiment(12, (20,)),
    "robomind-ur": Embodiment(13, (10,)),
    **_named(Embodiment(15, (29,)), "agibotworld", "agibot_gear_gripper", "agibot_gear_gripper_ext"),
    **_named(Embodiment(15, (29,)), "embodiment_c_gripper", "embodiment_c_gripper_ext"),
    **_named(Embodiment(16, (20,)), "xdof_yam", "molmoact2_yam", "abc_yam"),
    "fractal": Embodiment(20, (10,)),
    "drawanything": Embodiment(21, (3,)),
    "behavior1k_lerobot": Embodiment(22, (23,)),
    "maniparena": Embodiment(23, (20,)),
}
