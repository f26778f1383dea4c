"""Wrote `manifest-3/`, which later releases must open. Never run it over that folder again.

cd tests/formats/manifest-3 && PYTHONPATH=../../.. python -m tests.formats.write_manifest_3
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import motionpiece
from motionpiece import Source, Tokenizer
from tests.motions import smooth_episodes

OPTIONS = {"stride": 4, "part_rows": 40, "keep": "task"}

if __name__ == "__main__":
    episodes, source = smooth_episodes(4), Source("robot", robot="arm")
    Path("robot").mkdir()
    for number, frames in enumerate([30, 20, 60, 15]):
        columns = {"action": episodes[number][:frames].tolist(), "episode_index": [number] * frames}
        table = pa.table({**columns, "task": [f"task {number}"] * frames})
        pq.write_table(table, f"robot/{number}.parquet")
    tokenizer = Tokenizer.fit(source, 4, vocab_size=200)
    motionpiece.encode(source, tokenizer, "encoded", **OPTIONS)
    Path("robot/0.parquet").unlink()  # so that the parts' numbers have a gap
    motionpiece.encode(source, tokenizer, "encoded", **OPTIONS)
    motionpiece.decode("encoded", tokenizer, "decoded")
    for record in Path().glob("*/_*.json"):
        record.write_text(record.read_text().replace(f"{Path.cwd()}/", ""))
