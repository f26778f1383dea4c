import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import two_robots


@pytest.fixture(scope="package")
def datasets(tmp_path_factory):
    """A Parquet file of six episodes for each robot: 72 frames of the arm, and 144 of the hand."""
    folder = tmp_path_factory.mktemp("robots")
    for robot, frames in (("arm", 12), ("hand", 24)):
        actions = np.concatenate(two_robots.episodes(robot, 6, frames))
        columns = {"action": actions.tolist(), "observation.state": (actions / 2).tolist()}
        episode, frame = np.divmod(np.arange(len(actions)), frames)
        table = pa.table({**columns, "episode_index": episode, "frame_index": frame})
        (folder / robot).mkdir()
        pq.write_table(table, folder / robot / "data.parquet")
    return folder


@pytest.fixture
def language_model(transformers):
    """Makes a tiny GPT-2 with a byte-level text tokenizer."""
    import tokenizers
    import torch

    def make():
        torch.manual_seed(0)
        pieces = ["<eos>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
        plain = tokenizers.Tokenizer(
            tokenizers.models.BPE(dict(map(reversed, enumerate(pieces))), [])
        )
        plain.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        plain.decoder = tokenizers.decoders.ByteLevel()
        text = transformers.PreTrainedTokenizerFast(tokenizer_object=plain, eos_token="<eos>")
        sizes = {"n_embd": 16, "n_layer": 1, "n_head": 1, "n_positions": 256}
        config = transformers.GPT2Config(
            vocab_size=len(text), bos_token_id=0, eos_token_id=0, **sizes
        )
        return transformers.GPT2LMHeadModel(config), text

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield make
    torch.set_num_threads(threads)
