"""One cluster for this folder, laid out as in the manual: a head without CPUs and two workers."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
import ray

import motionpiece
from motionpiece import Tokenizer
from motionpiece.execution import InProcess, open_executor
from motionpiece.fitting import FitRequest, fit_datasets
from tests.local_cluster import LocalCluster, wait_until

VOCAB_SIZE, BASIS, PART_ROWS = 600, "cosine", 300
FIT_FLAGS = [f"--vocab-size={VOCAB_SIZE}", f"--basis={BASIS}"]


@dataclass(frozen=True)
class Jobs:
    """A fit and an encode of simulated data, with what they give in this process, undisturbed."""

    dataset: Path
    tokenizer: Path
    encoded: Path

    def fit(self, executor, output, **options):
        request = FitRequest(vocab_size=VOCAB_SIZE, basis=BASIS)
        return fit_datasets([self.dataset], output, request, executor, **options)

    def encode(self, address, output, **options):
        tokenizer = Tokenizer.load(self.tokenizer)
        return motionpiece.encode(
            [self.dataset], tokenizer, output, address=address, part_rows=PART_ROWS, **options
        )

    def fit_arguments(self, output):
        return ["fit", str(self.dataset), "-o", str(output), *FIT_FLAGS]

    def encode_arguments(self, output):
        files = [str(self.dataset), "-t", str(self.tokenizer), "-o", str(output)]
        return ["encode", *files, f"--part-rows={PART_ROWS}"]

    def check_tokenizer(self, path):
        assert path.read_bytes() == self.tokenizer.read_bytes()

    def check_encoded(self, folder):
        """The same files and no others, with the same bytes."""
        found, wanted = (
            {file.name: file.read_bytes() for file in place.iterdir()}
            for place in (folder, self.encoded)
        )
        assert sorted(found) == sorted(wanted)
        assert found == wanted


@pytest.fixture(scope="package")
def jobs(demo_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    jobs = Jobs(demo_dataset, folder / "tokenizer.json", folder / "encoded")
    jobs.fit(InProcess(), jobs.tokenizer)
    assert len(jobs.encode(None, jobs.encoded).parts) >= 8
    return jobs


@pytest.fixture(scope="package")
def cluster():
    with closing(LocalCluster(head_cpus=0, jobs_api=True)) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        yield cluster


@pytest.fixture(scope="package")
def connection(cluster):
    with open_executor(cluster.address) as executor:
        yield executor


@pytest.fixture
def executor(cluster, connection):
    """This process as the driver, with both workers there and free, whatever a test did before."""
    while len(cluster.workers) < 2:
        cluster.add_worker()
    wait_until(
        lambda: (
            sum(node["Alive"] for node in ray.nodes()) == 3
            and ray.available_resources().get("CPU") == 2
        ),
        what="two idle workers",
    )
    return connection
