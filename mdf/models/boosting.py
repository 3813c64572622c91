"""LightGBM's trees as a text file. Its own reader aborts on a damaged one, or loops forever."""

import re
from pathlib import Path

import lightgbm
import numpy as np

FILE = "trees.txt"
_END = "end of trees\n"
_BY_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_BY_LEAF = ("leaf_value", "leaf_weight", "leaf_count")
_IS_CATEGORICAL = 1  # a bit of `decision_type`


def save_booster(booster: lightgbm.Booster, folder: Path) -> None:
    (folder / FILE).write_bytes(booster.model_to_string().encode())


def load_booster(folder: Path) -> lightgbm.Booster:
    """Raises ValueError or KeyError unless every tree is whole, and points only within itself."""
    body, end, _ = (folder / FILE).read_text("utf-8").partition(_END)  # the rest is for people to read
    head, *trees = re.split(r"(?m)^(?=Tree=)", body)
    header = _fields(head.removeprefix("tree\n"))
    features, classes = int(header["max_feature_idx"]) + 1, int(header["num_class"])
    objectives = (f"multiclass num_class:{classes}",) if classes > 1 else (None, "binary sigmoid:1")
    if not (
        end
        and body.isascii()
        and "\0" not in body
        and header["tree_sizes"].split() == [str(len(tree)) for tree in trees]
        and len(header["feature_names"].split()) == len(header["feature_infos"].split()) == features
        and int(header["num_tree_per_iteration"]) == classes >= 1
        and len(trees) % classes == 0
        and header.get("objective") in objectives
        and all(_is_sound(_fields(tree), features) for tree in trees)
    ):
        raise ValueError(f"{FILE} is damaged")
    # Given the sizes, LightGBM reads the trees in threads, where any complaint of its own is an abort.
    return lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", body, count=1) + end)


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.rstrip("\n").split("\n"))


def _is_sound(fields: dict[str, str], features: int) -> bool:
    tree = {name: np.array(text.split(), np.float64) for name, text in fields.items()}
    leaves, categorical = int(fields["num_leaves"]), int(fields["num_cat"])
    if int(fields["is_linear"]) or len(tree["leaf_value"]) != leaves or leaves < 1:
        return False
    if not np.isfinite(tree["leaf_value"]).all():
        return False
    if leaves == 1:
        return categorical == 0
    if any(len(tree[n]) != leaves - 1 for n in _BY_SPLIT) or any(len(tree[n]) != leaves for n in _BY_LEAF):
        return False
    children = np.array([fields["left_child"].split(), fields["right_child"].split()], np.int64)
    is_later_split = (children > np.arange(leaves - 1)) & (children < leaves - 1)
    is_leaf = (children < 0) & (children >= -leaves)
    tested = np.array(fields["split_feature"].split(), np.int64)
    sets = tree["threshold"][np.array(fields["decision_type"].split(), np.int8) & _IS_CATEGORICAL > 0]
    bounds = np.array(fields.get("cat_boundaries", "0").split(), np.int64)
    return bool(
        (is_later_split | is_leaf).all()
        and ((tested >= 0) & (tested < features)).all()
        and ((sets >= 0) & (sets < categorical)).all()
        and len(bounds) == categorical + 1
        and (np.diff(bounds, prepend=0) >= 0).all()
        and bounds[-1] == len(tree.get("cat_threshold", ()))
    )
