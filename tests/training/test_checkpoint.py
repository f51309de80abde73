import pytest
import torch

from deepcross._errors import DeepcrossError
from deepcross._training.checkpoint import Checkpoint


def test_damage_to_any_part_is_refused_by_name(tmp_path):
    path = tmp_path / "model.checkpoint"
    tensors = {"table": torch.full((5, 2), 1 / 3), "step": torch.tensor(-1)}
    Checkpoint(path, "job", resume=False).save(tensors, {"rows": 1234})
    restored = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}
    assert Checkpoint(path, "job", resume=True).restore(restored) == {"rows": 1234}
    assert all(torch.equal(restored[name], tensors[name]) for name in tensors)

    whole = path.read_bytes()
    zeroed = [whole[:at] + bytes(8) + whole[at + 8 :] for at in range(0, len(whole), 8)]
    edited = [whole.replace(b"1234", b"1235"), whole.replace(b"[5,2]", b"[2,5]"), whole[:-1]]
    for damaged in zeroed + edited:
        path.write_bytes(damaged)
        with pytest.raises(DeepcrossError, match=r"model.checkpoint is (damaged|not a whole)"):
            Checkpoint(path, "job", resume=True)
