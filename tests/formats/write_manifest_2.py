"""Wrote `manifest-2/`, which later releases must open. Never run it over that folder again.

cd tests/formats/manifest-2 && PYTHONPATH=../../.. python -m tests.formats.write_manifest_2
"""

import json
from pathlib import Path

from motionpiece import Tokenizer
from motionpiece.cluster import InProcess
from motionpiece.pipeline import decode_folder, encode_datasets
from tests.encoded.conftest import write_episodes
from tests.motions import smooth_episodes

if __name__ == "__main__":
    episodes = [episode[:20] for episode in smooth_episodes(4)]
    for day in range(2):  # The episode ids start again, so the rows name their source.
        write_episodes(Path(f"robot/day-{day}.parquet"), episodes[2 * day :][:2])
    tokenizer = Tokenizer.fit(episodes, 4, vocab_size=100, basis="cosine")
    encode_datasets(["robot"], tokenizer, "encoded", InProcess(), stride=4, part_rows=40)
    decode_folder("encoded", tokenizer, "decoded", InProcess())
    manifest = Path("encoded/_manifest.json")
    manifest.write_text(
        manifest.read_text().replace(json.dumps(str(Path.cwd() / "robot")), '"robot"')
    )
