"""The headline figures of a tokenizer, as rows of text."""

from __future__ import annotations

from motionpiece.evaluation.formatting import amount, counted, percent
from motionpiece.evaluation.results import BeyondReach, DatasetResult, Evaluation, TokenizerResult
from motionpiece.shell import some

_NAMED_COLUMNS = 3


def summary_rows(evaluation: Evaluation, result: TokenizerResult) -> list[tuple[str, str]]:
    """(label, text) for one of the evaluation's tokenizers."""
    lengths, use = result.tokens_per_chunk, result.vocabulary
    episodes = sum(dataset.episodes for dataset in result.datasets)
    rows = [
        ("Tokenizer", result.name),
        (
            "Data",
            f"{counted(result.chunks, 'chunk')} of {counted(result.horizon, 'frame')}, "
            f"{counted(len(result.columns), 'column')}, {counted(episodes, 'episode')}",
        ),
        (
            "Tokens per chunk",
            f"mean {lengths.mean:.1f}, p99 {lengths.p99}, longest {lengths.longest}",
        ),
    ]
    if result.fps is not None:
        rows.insert(2, ("Rate", f"{result.fps:g} Hz; datasets at another are resampled"))
    if result.beyond_reach:
        rows.append(("Beyond reach", beyond_reach_text(result.beyond_reach)))
    if result.outside_envelope:
        rows.append(("Outside envelope", envelope_text(result)))
    if len(result.datasets) > 1:
        for number, dataset in enumerate(result.datasets):
            rows.append(("" if number else "By dataset", _dataset_text(dataset)))
    if lengths.share_over_budget is not None:
        over = percent(lengths.share_over_budget)
        rows.append(("Over budget", f"{over} of chunks take more than {evaluation.budget} tokens"))

    dearest = sorted(result.columns, key=lambda column: -column.tokens_per_chunk)[:_NAMED_COLUMNS]
    rows += [
        (
            "Error",
            f"largest {percent(result.largest_error_in_tolerances)} of the tolerance, "
            f"RMS {percent(result.rms_error_in_tolerances)}",
        ),
        ("Dearest columns", ", ".join(f"{c.name} {c.tokens_per_chunk:.1f}" for c in dearest)),
        ("Vocabulary", f"{use.used:,} of {use.size:,} ids used, {use.entropy_bits:.1f} bits each"),
    ]
    if result.neighbour_overlap is not None:
        rows.append(("Neighbour overlap", f"{percent(result.neighbour_overlap)} of tokens"))
    if wrong := result.wrong_token:
        rows.append(
            (
                "One wrong token",
                f"median error {amount(wrong.median_error)} tolerances, "
                f"noticed in {percent(wrong.rejected_share)} of rows; in "
                f"{percent(wrong.held_share)} of all, repair holds the robot still",
            )
        )
    if probe := result.probe:
        tested = f"{counted(probe.held_out_episodes, 'held-out episode')}, {probe.device}"
        error = f"mean error {probe.generated_error:.1%} of the range"
        rows.append(("Generated chunks", f"{error} ({tested})"))
    else:
        rows.append(("Probe", f"skipped: {result.probe_note}"))
    for entry in result.skipped:
        what = entry.file if entry.episode is None else f"{entry.dataset}, episode {entry.episode}"
        rows.append(("Left out", f"{what}: {entry.reason}"))
    return rows


def envelope_text(result: TokenizerResult) -> str:
    share = percent(result.outside_envelope / result.chunks)
    return (
        f"{counted(result.outside_envelope, 'chunk')} ({share}) leave the range that the fit saw. "
        "They can be encoded, but a policy under the mask cannot write them"
    )


def beyond_reach_text(far: BeyondReach) -> str:
    if far.left_out == far.chunks:
        fate = "They cannot be encoded, and are left out of all other figures"
    elif far.left_out:
        fate = f"Of them, {far.left_out:,} cannot be encoded and are left out of all other figures"
    else:
        fate = "They are within tolerance, and take more tokens"
    return f"{counted(far.chunks, 'chunk')}, in {some(far.columns)}. {fate}. First: {far.first}"


def _dataset_text(dataset: DatasetResult) -> str:
    facts = [counted(dataset.chunks, "chunk")]
    if dataset.chunks:
        facts += [
            f"{dataset.mean_tokens:.1f} tokens each",
            f"p99 {dataset.p99_tokens}",
            f"RMS error {percent(dataset.rms_error_in_tolerances)}",
        ]
    if dataset.share_over_budget is not None:
        facts.append(f"{percent(dataset.share_over_budget)} over budget")
    if dataset.beyond_reach:
        facts.append(f"{dataset.beyond_reach.chunks:,} beyond reach")
    if dataset.outside_envelope:
        facts.append(f"{dataset.outside_envelope:,} outside the envelope")
    robot = f" (robot {dataset.robot})" if dataset.robot else ""
    return f"{dataset.name}{robot}: {', '.join(facts)}"
