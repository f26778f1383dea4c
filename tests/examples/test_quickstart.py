"""The example notebook, in a real kernel."""

import pytest

from tests.shared_data import ROOT


@pytest.mark.slow
def test_the_example_runs_from_a_dataset_to_a_plot(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    from jupyter_client import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", as_version=4)
    kernel = KernelManager(kernel_name="python3")
    kernel.kernel_spec_manager.kernel_dirs = []  # leaves this interpreter's own kernel
    client = nbclient.NotebookClient(notebook, kernel, resources={"metadata": {"path": tmp_path}})
    client.execute(cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    table, words, plot, report, same = (output.data for output in outputs if "data" in output)
    assert "<td>gripper</td>" in table["text/html"]
    assert "ramps by" in words["text/plain"] and not words["text/plain"].startswith("[")
    assert "image/png" in plot
    assert report["text/html"].startswith("<iframe")
    assert same["text/plain"] == "True"
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert 0 < float(printed.split()[-1]) <= 0.02
